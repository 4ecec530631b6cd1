"""A newer supervisor may send words, frames and keys that this client does not know."""

import asyncio
import json
import pickle

import pytest
from click.testing import CliRunner

import stockade
from stockade import aio
from stockade.client.wire import Frame
from stockade_cli.main import cli

NEW = {"novel": {"key": 1}}
HEAD = {"id": 1, "time": "2030-01-01T00:00:00+00:00", "sandbox": "box", "actor": "supervisor"}
EVENT = (
    HEAD | NEW | {"type": "run.finished", "outcome": "evicted", "exit_code": 0, "isolation": "microvm", "argv": ["a"]}
)
ENDING = HEAD | {"type": "sandbox.hibernated"}


@pytest.fixture
def newer(mock):
    async def command(caller):
        await caller.send(99, b"a frame of a new kind")
        await caller.send(Frame.STDOUT, b"out")
        await caller.send(255, b"")
        return mock.result

    mock.result = {"outcome": "evicted", "exit_code": 0, "isolation": "microvm", **NEW}
    mock.row |= {"state": "hibernating", **NEW}
    usage = dict.fromkeys(("cores", "cpu_seconds", "memory_bytes", "pids", "disk_bytes")) | {"limits": {}}
    story = {key: [] for key in ("extensions", "drift", "hosts", "blocked", "cut")}
    story |= {"spec": None, "created_at": None, "ending": ENDING, "lifecycle": [ENDING]}
    mock.streams |= dict.fromkeys(("POST runs", "POST sandboxes/box/exec"), command)
    mock.streams |= dict.fromkeys(("POST sandboxes/box/logs", "POST sandboxes/box/files/read"), command)
    mock.answers |= {f"POST sandboxes/box/{action}": mock.row for action in ("stop", "start", "extend")}
    pages = iter([[EVENT], [EVENT]])

    async def events():
        return next(pages)

    mock.answers |= {
        "GET sandboxes": [mock.row],
        "GET status": {"problems": [], **NEW},
        "GET history/box": mock.row | story,
        "GET events": events,
        "GET top": {"engine_up": True, "approvals_pending": 0, "sandboxes": [mock.row | usage], "blocks": []},
    }
    return mock


async def on_the_loop():
    box = await aio.Sandbox.connect("box")
    return await aio.run(["a"]), await box.exec(["a"]), await box.info(), await box.read_file("a")


def blocking():
    box = stockade.Sandbox.connect("box")
    return stockade.run(["a"]), box.exec(["a"]), box.info(), box.read_file("a")


@pytest.mark.parametrize("use", [blocking, lambda: asyncio.run(on_the_loop())], ids=["blocking", "aio"])
def test_the_sdk_keeps_a_new_word_and_trusts_nothing_to_it(newer, use):
    *results, info, content = use()
    assert (info.state, info.state.value, content) == ("hibernating", "hibernating", b"out")
    for result in (*results, pickle.loads(pickle.dumps(results[0]))):
        assert (f"{result.outcome} {result.isolation.value}", result.stdout) == ("evicted microvm", "out")
        assert (result.ok, result.timed_out, result.sandboxed) == (False, False, False)
        assert "'evicted'" in repr(result)
    with pytest.raises(ValueError):
        stockade.Outcome("evicted")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        *((line, "hibernating") for line in ("ls", "inspect box", "top", "stop box", "start box", "extend box 1m")),
        ("events", "evicted microvm"),
    ],
)
def test_a_view_shows_a_new_word(newer, line, words):
    done = CliRunner().invoke(cli, line, catch_exceptions=False)
    assert (done.exit_code, words in done.stdout) == (0, True)


@pytest.mark.parametrize("line", ["ls", "inspect box", "top", "stop box", "events", "supervisor status"])
def test_json_passes_new_keys_on(newer, line):
    assert '"novel": {"key": 1}' in CliRunner().invoke(cli, f"{line} --json", catch_exceptions=False).stdout


@pytest.mark.parametrize(
    ("isolation", "said", "sandboxed"), [("microvm", True, True), ("microvm", False, False), ("none", True, False)]
)
def test_only_the_supervisor_can_vouch_for_a_new_isolation(newer, isolation, said, sandboxed):
    newer.result |= {"isolation": isolation, "sandboxed": said}
    assert stockade.run(["a"]).sandboxed is sandboxed


@pytest.mark.parametrize("words", [["run"], ["exec", "box"]])
def test_a_new_outcome_is_no_success(newer, capfd, words):
    assert cli.main([*words, "a"], standalone_mode=False) == 125
    out, err = capfd.readouterr()
    assert (out, "evicted" in err) == ("out", True)
    newer.result["exit_code"] = 7
    assert cli.main([*words, "--json", "a"], standalone_mode=False) == 7
    shown = json.loads(capfd.readouterr().out)
    assert (shown["outcome"], shown["isolation"], shown["sandboxed"]) == ("evicted", "microvm", False)


def test_logs_skip_a_new_frame(newer, capfd):
    assert (cli.main(["logs", "box"], standalone_mode=False), capfd.readouterr().out) == (0, "out")
