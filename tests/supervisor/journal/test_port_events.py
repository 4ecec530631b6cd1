"""What a gate says of its published ports, as the journal keeps it."""

from contextlib import closing

from stockade_egress.contract import Decision, Reason
from stockade_supervisor.backends.decisions import DecisionLog
from stockade_supervisor.backends.spool import Spool
from stockade_supervisor.journal import Journal
from stockade_supervisor.journal.queries import Filter, read_events


def test_a_port_without_a_server_is_no_block_and_a_stranger_at_it_is(tmp_path):
    unserved = Decision("a", 1.0, True, "", 8000, reason=Reason.NOT_LISTENING, via="relay", detail="The remedy.")
    stranger = Decision("b", 2.0, False, "", 0, reason=Reason.FOREIGN_PEER, via="relay")
    (tmp_path / "1.jsonl").write_text(f"{unserved.to_json()}\n{stranger.to_json()}\n")
    with closing(Journal(tmp_path / "journal.db")) as journal:
        spools = DecisionLog(journal)
        spools.follow("box", Spool(tmp_path), "box")
        spools.poll()
        assert [(tally.name, tally.labels["reason"]) for tally in journal.counters()] == [("blocks", "foreign_peer")]
    first, second = read_events(journal.path, Filter(limit=10))
    assert (first["type"], second["type"]) == ("port.unreachable", "egress.denied")
    assert (first["port"], first["cause"], first["reason"]) == (8000, "not_listening", "The remedy.")
