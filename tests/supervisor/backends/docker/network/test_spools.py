"""Whatever a gate writes into its spool, the supervisor goes on, and so do the other gates' records."""

import contextlib
import json
import os

import pytest

from stockade_egress.contract import STATUS_FILE
from stockade_supervisor.backends.decisions import DecisionLog
from stockade_supervisor.backends.spool import Spool, remove_entry
from stockade_supervisor.journal import Journal
from stockade_supervisor.journal.queries import Filter, read_events

GOOD = {"id": "1", "time": 1.7e9, "allowed": True, "host": "a.test", "port": 443}
WRONG = ["null", '"x"', "[]", "{}", "-1", "NaN", "1e400", "1" + "0" * 400, '"\\ud800"', "[" * 5000]


def with_value(fields, key, text):
    return json.dumps(fields | {key: "@"}).replace('"@"', text)


@pytest.fixture
def gates(tmp_path):
    """A function that reads a hostile and a sound spool, and the hostile one's folder."""
    with contextlib.closing(Journal(tmp_path / "journal.db")) as journal:
        spools = DecisionLog(journal)
        for name in ("hostile", "sound"):
            (tmp_path / name).mkdir()
            spools.follow(name, Spool(str(tmp_path / name)), name)
        (tmp_path / "sound/1.jsonl").write_text(json.dumps(GOOD) + "\n")

        def read():
            for name in ("hostile", "sound"):
                spools.drain(name)
            events = read_events(journal.path, Filter(limit=10_000))
            json.dumps([events, journal.counters()], allow_nan=False)
            assert [event["host"] for event in events if event["sandbox"] == "sound"] == ["a.test"]
            return [event for event in events if event["sandbox"] == "hostile"]

        yield read, tmp_path / "hostile"


def test_a_broken_status_says_nothing_and_hides_no_decision(gates):
    read, folder = gates
    (folder / "1.jsonl").write_text(json.dumps(GOOD) + "\n")
    texts = [*WRONG, *(with_value({}, key, text) for key in ("restarts", "revision", "problem") for text in WRONG)]
    for text in texts:
        (folder / STATUS_FILE).write_text(text)
        assert [event["type"] for event in read()] == ["egress.allowed"]
        assert Spool(folder).status().restarts == 0


def test_a_broken_decision_is_skipped_and_the_next_is_kept(gates):
    read, folder = gates
    numbers = ("time", "port", "count", "bytes_up", "bytes_down")
    lines = [*WRONG, *(with_value(GOOD, key, text) for key in numbers for text in WRONG)]
    lines += [with_value(GOOD, key, text) for key in ("id", "host", "rule", "reason", "via") for text in WRONG[2:]]
    (folder / "1.jsonl").write_text("\n".join([*lines, json.dumps(GOOD | {"id": "last", "host": "last.test"}), ""]))
    assert [event["host"] for event in read()] == ["last.test"]


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: os.symlink("/dev/zero", path)])
def test_what_is_no_file_is_passed_over(gates, make):
    read, folder = gates
    for name in ("0.jsonl", "2.jsonl", STATUS_FILE):
        make(folder / name)
    (folder / "1.jsonl").write_text(json.dumps(GOOD) + "\n")
    assert len(read()) == 1
    remove_entry(folder / STATUS_FILE)
    assert not os.path.lexists(folder / STATUS_FILE)
