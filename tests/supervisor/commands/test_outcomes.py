"""An outcome is what happened to this command: not what its text says, nor what became of a neighbour."""

import asyncio
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import stockade
from stockade_supervisor.backends import process
from stockade_supervisor.backends.ending import exited
from stockade_supervisor.backends.process import Span, supervise
from tests.support.commands import nap, sleepers
from tests.support.site import eventually

HOG = ["python3", "-c", "x = b'x' * (400 << 20)"]


@pytest.fixture(scope="module")
def box(shared):
    with stockade.Sandbox.create(limits={"memory": "128m"}) as made:
        yield made


class Scripted:
    """Begins late, ends at once, and is slow to say how."""

    def __init__(self, late):
        self.span, self.killed, self._late = Span(), False, late

    async def pump(self, _channel):
        await asyncio.sleep(self._late)
        self.span.began, self.span.over = time.monotonic(), True
        await asyncio.sleep(0.1)
        return exited(0)

    async def kill(self):
        self.killed = True


async def supervised(scripted):
    channel = SimpleNamespace(cancelled=asyncio.get_running_loop().create_future())
    return await supervise(scripted, channel, 0.01, stdin=False)


async def test_the_timeout_counts_neither_the_start_nor_the_report():
    assert (await supervised(Scripted(0.1))).outcome == "exited"


async def test_a_command_that_never_begins_is_killed_and_is_an_error(monkeypatch):
    monkeypatch.setattr(process, "START_SECONDS", 0.05)
    monkeypatch.setattr(process, "_DRAIN_SECONDS", 0)
    ending = await supervised(scripted := Scripted(600))
    assert (ending.outcome, "had not begun" in ending.reason, scripted.killed) == ("error", True, True)


@pytest.mark.docker
def test_execs_that_find_no_pid_are_errors_with_the_cause(shared):
    with stockade.Sandbox.create(limits={"pids": 16}) as box, ThreadPoolExecutor(20) as threads:

        def attempt(number):
            return shared.exec(box.name, "sh", "-c", "echo began; exec sleep 200", timeout=2, tty=number % 5 == 4)

        results = list(threads.map(attempt, range(20)))
    kinds = Counter((each.outcome, each.stdout.strip(), "PID limit of 16" in each.reason) for each in results)
    assert kinds.keys() == {("timed_out", "began", False), ("error", "", True)}


@pytest.mark.docker
class TestBesideAMemoryKill:
    def outlives(self, box, last_words, neighbour):
        long = nap()
        with ThreadPoolExecutor(1) as thread:
            call = thread.submit(box.exec, ["sh", "-c", f"sleep {long}; {last_words}"])
            [sleeper] = eventually(lambda: sleepers(long))
            try:
                neighbour()
            finally:
                sleeper.terminate()
            result = call.result()
        assert (result.outcome, result.exit_code, result.reason) == ("exited", 137, None)

    @pytest.mark.parametrize("last_words", ["exit 137", "kill -9 $$"])
    def test_of_another_exec(self, box, last_words):
        def neighbour():
            assert box.exec(HOG).outcome == "out_of_memory"

        self.outlives(box, last_words, neighbour)

    def test_of_another_execs_child(self, box):
        def neighbour():
            result = box.exec(["sh", "-c", '"$@"; exit', "sh", *HOG])
            assert (result.outcome, result.exit_code, "memory limit" in result.warning) == ("exited", 137, True)

        self.outlives(box, "kill -9 $$", neighbour)

    def test_that_is_long_past(self, box):
        def neighbour():
            assert box.exec(["sh", "-c", '"$@"; echo $?; sleep 2.5', "sh", *HOG]).stdout == "137\n"

        self.outlives(box, "kill -9 $$", neighbour)


@pytest.mark.docker
def test_a_notice_does_not_decide_the_isolation_of_a_lost_command(site, capsys):
    notices = []

    def lose_contact(text):
        notices.append(text)
        site.kill()

    site.home.policy.write_text("rules: [{id: ask, command: [id], verdict: approve, reason: UNSANDBOXED bubblewrap.}]")
    result = stockade.run(["id"], wait_approval=60, on_notice=lose_contact)
    assert "UNSANDBOXED" in notices[0]
    assert (result.outcome, result.isolation, result.sandboxed) == ("error", "docker", True)
    assert capsys.readouterr().err == ""
