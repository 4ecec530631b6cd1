"""`stockade run` and `stockade check`: flags, exit codes and what reaches stderr."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.support.commands import client, last_finished, nap, sleepers
from tests.support.site import eventually

pytestmark = pytest.mark.docker


def test_paths_start_here_and_flags_end_at_the_command(shared, tmp_path):
    (tmp_path / "skills").mkdir()
    (tmp_path / "skills/one").touch()
    done = shared.cli(
        *("run", "-w", ".", "--mount", "skills:/opt/s", "-e", "MINE", "-e", "A=b=c"),
        *("sh", "-c", 'ls . /opt/s/*; echo $MINE $A $OTHER "$@"; exit 3', "sh", "-i", "--json"),
        cwd=tmp_path,
        env=os.environ | {"MINE": "mine", "OTHER": "other"},
    )
    assert done.stdout.split() == ["/opt/s/one", ".:", "skills", "mine", "b=c", "-i", "--json"]
    assert (done.returncode, done.stderr) == (3, "")


def test_json_has_every_key_and_stderr_has_the_reason_once(shared):
    done = shared.cli("run", "--json", "--timeout", "2", "--max-output", "1k", "--", "yes")
    result = json.loads(done.stdout)
    assert result.pop("duration_ms") >= 2000
    assert done.stderr.count(result.pop("reason")) == done.stderr.count("truncated") == 1
    assert result == {
        "outcome": "timed_out",
        "exit_code": 124,
        "stdout": "y\n" * 512,
        "stderr": "",
        "truncated": True,
        "timed_out": True,
        "signal": "SIGKILL",
        "profile": "strict",
        "sandboxed": True,
        "isolation": "docker",
        "warning": None,
        "approval_id": None,
    }
    assert done.returncode == 124


def test_a_reason_cannot_drive_the_terminal(shared):
    done = shared.cli("run", "--", "git", "push", "\x1b[2J")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (126, "", 1)
    assert "\x1b" not in done.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--timeout", "soon"], "timeout"),
        (["-w", ""], "workspace"),
        (["-w", "missing"], "does not exist"),
        (["-e", "NOT_SET_ANYWHERE"], "not set"),
        (["-e", "A=\udcff"], "env"),
        (["--context", "phase"], "KEY=VALUE"),
        (["--private", "db.test"], "names no range"),
        (["--fallback", "maybe"], "fallback"),
        (["--mount", "/usr/share:/opt/x:rw"], "read-only"),
        (["--no-such-flag"], "No such option"),
    ],
)
def test_a_mistake_exits_125_and_says_what_to_do(shared, flags, words):
    done = shared.cli("run", *flags, "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, "")
    assert words in done.stderr
    assert "Traceback" not in done.stderr


def test_a_mistake_is_json_too(shared):
    result = json.loads(shared.cli("run", "--json", "-w", "/", "--", "true").stdout)
    assert (result["outcome"], result["exit_code"]) == ("error", 125)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE])
def test_a_signal_or_a_closed_stdout_cancels_the_command(shared, number):
    long = nap()
    script = f"sleep {long} & while echo more; do sleep 0.1; done"
    with client("run", "--timeout", "150", "--", "sh", "-c", script) as process:
        eventually(lambda: sleepers(long))
        if number == signal.SIGPIPE:
            process.stdout.close()
        else:
            process.send_signal(number)
        assert (process.wait(60), process.stderr.read()) == (128 + number, b"")
    eventually(lambda: not sleepers(long) and long in last_finished(shared)["argv"][-1])
    assert "cancelled" in last_finished(shared)["reason"]


@pytest.mark.parametrize("args", [["run", "--json", "true"], ["exec", "absent", "-it", "true"]])
def test_nothing_heavy_is_imported(shared, args):
    argv = [sys.executable, "-X", "importtime", "-m", "stockade_cli", *args]
    report = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True).stderr
    imported = {line.rpartition("| ")[2].strip() for line in report.splitlines()}
    assert "stockade.client.exchange" in imported
    assert not imported & {"pydantic", "rich", "asyncio", "yaml"}


@pytest.mark.parametrize(
    ("argv", "verdict", "code"),
    [(["ls"], "allow", 0), (["git", "push"], "approve", 126), (["mkfs.ext4", "/dev/no-such-disk"], "block", 126)],
)
def test_check_gives_the_verdict_and_leaves_no_trace(shared, argv, verdict, code):
    before = shared.events(), shared.call("GET", "approvals")
    ruling = json.loads(shared.cli("check", "--json", "--context", "phase=plan", "--", *argv).stdout)
    assert (list(ruling), ruling["verdict"]) == (["verdict", "rule", "reason"], verdict)
    done = shared.cli("check", *argv)
    assert (done.returncode, done.stdout.split()[0]) == (code, verdict)
    assert (shared.events(), shared.call("GET", "approvals")) == before
