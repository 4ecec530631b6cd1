"""The layout of the reports, and what they make of hostile text."""

import time

import pytest

from stockade_cli.views import events as event_view
from stockade_cli.views import inspect, layout
from stockade_cli.views import top as top_view
from stockade_supervisor.journal import Journal, history
from stockade_supervisor.journal.queries import Filter, iso, read_events

HOSTILE = "\x1b[2J\x9b\r\n\u202e[red]x[/]"
REQUEST = {"port": 443, "via": "connect", "count": 2, "bytes_up": 10, "bytes_down": 2048, "open": False}


@pytest.fixture
def journal(tmp_path):
    made = Journal(tmp_path / "journal.db")
    made.record("sandbox.created", sandbox="a", actor="ann", spec={"ttl": 60, "env": {HOSTILE: HOSTILE}})
    made.record("sandbox.started", sandbox="a", expires_at=iso(0))
    yield made
    made.close()


def story(journal):
    return {"name": "a", "state": "removed"} | history.history(journal.path, "a")


def sandbox(number):
    usage = {"cores": number / 100, "memory_bytes": 900 << 20, "pids": 255, "disk_bytes": 900 << 20}
    limits = {"memory": 999 << 20, "pids": 256, "disk": 999 << 20}
    return {
        "name": f"{number:n>40}",
        "state": "running",
        "expires_at": iso(time.time() + 9000),
        "limits": limits,
    } | usage


def test_hostile_text_stays_text_in_every_view(journal):
    journal.record("policy.blocked", sandbox="a", actor=HOSTILE, rule="r", argv=[HOSTILE])
    journal.record("egress.denied", sandbox="a", host=HOSTILE, reason="sni_mismatch", detail=HOSTILE, **REQUEST)
    journal.record("ttl.extended", sandbox="a", seconds=60, reason=HOSTILE)
    journal.record("drift.detected", sandbox="a", kind="renamed", field="name", expected="a", found=HOSTILE)
    journal.record("sandbox.quarantined", sandbox="a", reason=HOSTILE)
    journal.record("later.invented", sandbox=HOSTILE, what=HOSTILE)
    events = read_events(journal.path, Filter())
    top = {"engine_up": True, "approvals_pending": 0, "sandboxes": [], "blocks": events[2:4]}
    for lines in (map(event_view.line, events), inspect.lines(story(journal)), top_view.frame(top)):
        text = "".join(lines)
        assert text.isprintable() and r"\x1b[2J\x9b\r\n\u202e[red]x[/]" in text


def test_the_first_ending_is_the_cause_and_hosts_are_summed(journal):
    for _ in range(2):
        journal.record("egress.allowed", sandbox="a", host="a.test", reason=None, **REQUEST)
    journal.record("sandbox.exited", sandbox="a", exit_code=137, cause="out_of_memory", restarting=False)
    journal.record("ttl.expired", sandbox="a", cause="ttl", lateness=0)
    for _ in range(history.MOST_LISTED):
        journal.record("sandbox.verified", sandbox="a", ok=False, failed=["user"])
    journal.record("sandbox.removed", sandbox="a", data_kept=True)
    lines = list(inspect.lines(story(journal)))
    assert lines[2].startswith("Ended") and lines[2].endswith("out_of_memory, exit code 137")
    assert any(line.endswith("a.test:443  x4  allowed up 20b down 4k") for line in lines)
    journal.record("sandbox.created", sandbox="a", spec={"ttl": 5})
    again = story(journal)
    assert (again["ending"], again["hosts"], again["spec"]) == (None, [], {"ttl": 5})


def test_a_flood_of_hosts_is_cut_and_said_to_be(journal):
    for number in range(history.MOST_LISTED + 1):
        journal.record("egress.denied", sandbox="a", host=f"{number}.test", reason="not_allowed", **REQUEST)
    assert story(journal)["cut"] == ["hosts"]
    assert any(line.startswith("Hosts tried (the last 200;") for line in inspect.lines(story(journal)))


@pytest.mark.parametrize("count", [1, 16, 17, 100])
def test_top_fits_its_screen_with_the_busiest_first(journal, count):
    for word in "abcdefghijj":
        journal.record("policy.blocked", sandbox="a", rule="r", argv=[word])
    blocks = read_events(journal.path, Filter(type="policy"))
    facts = {
        "engine_up": False,
        "approvals_pending": 2,
        "sandboxes": list(map(sandbox, range(count))),
        "blocks": blocks,
    }
    lines = top_view.frame(facts, (80, 24))
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    assert "DOCKER OR THE CLUSTER IS DOWN" in lines[0] and f"n{count - 1} " in lines[3]
    assert lines[lines.index("RECENT BLOCKS") + 1].endswith("x2  r: j")
    left_out = sum(int(line.split()[1]) for line in lines if line.startswith("and "))
    assert sum("900m/999m" in line for line in lines) + left_out == count


def test_sizes_and_spans():
    assert [layout.size(count) for count in (None, 0, 999, 1023, 1536, 5 << 30)] == [
        "-",
        "0b",
        "999b",
        "1k",
        "1.5k",
        "5g",
    ]
    assert [layout.span(seconds) for seconds in (-1, 59.6, 3900, 90000)] == ["0s", "1m00s", "1h05m", "1d01h"]
