"""The journal's file, its migrations, its retention, and the gates' spools that feed it."""

import contextlib
import sqlite3
import time

import pytest

from stockade_egress.contract import Decision, Reason
from stockade_egress.status import write_status
from stockade_supervisor.backends.decisions import DecisionLog
from stockade_supervisor.backends.spool import Spool
from stockade_supervisor.journal import Journal, JournalUnavailable
from stockade_supervisor.journal.database import MIGRATIONS, open_database
from stockade_supervisor.journal.queries import Filter, read_events
from stockade_supervisor.records.store import Records


@pytest.fixture
def path(tmp_path):
    """A journal of 300 events."""
    with contextlib.closing(Journal(tmp_path / "journal.db")) as journal, journal.transaction():
        for number in range(300):
            journal.record("policy.blocked", rule="test-rule", number=number)
    return journal.path


def sql(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def events(path):
    return read_events(path, Filter(limit=1000))


def overwrite_a_page(path):
    with path.open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 4096)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda path: path.write_text("not a database\n" * 100), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:10_000]), "is damaged"),
        (overwrite_a_page, "is damaged"),
        (lambda path: sql(path, "PRAGMA application_id = 7"), "is not Stockade's"),
        (lambda path: sql(path, "PRAGMA user_version = 999"), "from a newer Stockade"),
        (lambda path: sql(path, "INSERT INTO documents VALUES ('sandbox', 'box', '{}')"), "has a damaged record"),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left_as_it_is(path, spoil, said):
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(JournalUnavailable, match=f"{path}.* {said}"), contextlib.closing(Journal(path)) as journal:
        Records(journal)
    assert path.read_bytes() == before


def test_a_migration_keeps_the_events_and_is_all_or_nothing(path):
    added = "ALTER TABLE events ADD COLUMN extra TEXT;"
    with pytest.raises(JournalUnavailable, match="no such table"):
        open_database(path, [*MIGRATIONS, f"{added} DROP TABLE absent;"])
    assert sql(path, "PRAGMA user_version") == [(len(MIGRATIONS),)]
    for _ in range(2):
        open_database(path, [*MIGRATIONS, added]).close()
    assert sql(path, "PRAGMA user_version") == [(len(MIGRATIONS) + 1,)]
    assert sql(path, "SELECT count(*), max(extra) FROM events") == [(300, None)]


def test_retention_drops_the_oldest_events_and_no_count(path):
    with contextlib.closing(Journal(path)) as journal:
        counted = journal.counters()
        assert journal.prune(before=0, keep=100) == 200
        assert [event["number"] for event in events(path)] == list(range(200, 300))
        assert journal.prune(before=time.time() + 1, keep=100) == 100
        assert journal.counters() == counted == [("blocks", {"reason": "test-rule", "source": "policy"}, 300)]
        journal.record("test.later")
    assert [event["id"] for event in events(path)] == [301], "a follower's place stays valid"


def test_a_failed_transaction_leaves_neither_event_nor_count(path):
    with contextlib.closing(Journal(path)) as journal:
        with pytest.raises(KeyError), journal.transaction():
            journal.record("policy.blocked", rule="test-rule")
            journal.record("policy.blocked")
        assert (len(events(path)), journal.counters()[0].amount) == (300, 300)


def test_decisions_are_counted_once_wherever_the_reader_dies(tmp_path):
    decisions = [
        Decision("a", 1.0, True, "allowed.test", 443, bytes_up=5, open=True),
        Decision("b", 2.0, False, "denied.test", 443, reason=next(iter(Reason))),
        Decision("a", 1.0, True, "allowed.test", 443, bytes_up=70),
        Decision("b", 2.0, False, "denied.test", 443, reason=next(iter(Reason)), count=9),
    ]
    text = "broken\n" + "".join(f"{decision.to_json()}\n" for decision in decisions)
    spool, path = tmp_path / "spool", tmp_path / "journal.db"
    spool.mkdir()
    for end in [*range(0, len(text), 97), len(text), len(text)]:
        (spool / "1.jsonl").write_text(text[:end])
        with contextlib.closing(Journal(path)) as journal:
            spools = DecisionLog(journal)
            spools.follow("box", Spool(spool), "box")
            spools.poll()
            amounts = sorted(tally.amount for tally in journal.counters())
    assert [(event["host"], event["bytes"], event["count"]) for event in events(path)] == [
        ("allowed.test", 70, 1),
        ("denied.test", 0, 9),
    ]
    assert amounts == [0, 9, 70]


def test_a_crashed_proxy_is_mended_only_once_it_serves_again(tmp_path):
    journalled = []
    for revision, restarts in (("r", 0), (None, 1), (None, 2), ("r", 2), ("r", 2), ("r", 3), ("r", 0)):
        write_status(str(tmp_path), revision, restarts)
        with contextlib.closing(Journal(tmp_path / "journal.db")) as journal:
            spools = DecisionLog(journal)
            spools.follow("box", Spool(tmp_path), "box")
            spools.poll()
        journalled.append(len(events(journal.path)))
    assert journalled == [0, 1, 1, 2, 2, 4, 4]
    assert [event["type"] for event in events(journal.path)] == ["drift.detected", "drift.repaired"] * 2


def test_the_first_releases_journal_gains_owners_and_keeps_its_events(tmp_path):
    path = tmp_path / "journal.db"
    open_database(path, MIGRATIONS[:1]).close()
    sql(path, "INSERT INTO events (time, type, sandbox, actor, details) VALUES (1, 'old', 'box', 'root', '{}')")
    with contextlib.closing(Journal(path)) as journal:
        journal.record("new", sandbox="box", tenant="ci.1")
    assert [event["type"] for event in read_events(path, Filter())] == ["old", "new"]
    assert [(event["type"], "tenant" in event) for event in read_events(path, Filter(tenant="ci.1"))] == [
        ("new", False)
    ]
