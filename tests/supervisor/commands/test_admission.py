"""Runs wait their turn in a real supervisor, and each waiter's outcome is true."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import stockade
from bench import burst
from stockade.spec.units import MIB
from tests.support.commands import client, last_finished, nap, sleepers
from tests.support.prometheus import Scrape
from tests.support.site import Site, eventually

pytestmark = pytest.mark.docker


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Has 1 GiB for all limits, and room for two runs and two waiters."""
    overcommit = 1024.5 * MIB / psutil.virtual_memory().total
    config = {"ceilings": {"runs": 2, "queue": 2}, "memory_overcommit": overcommit, "pool": {"size": 0}}
    with Site(tmp_path_factory.mktemp("home"), config) as site:
        yield site


def until_queue(site, waiting, admitted):
    def is_so():
        scrape = Scrape(site)
        return (scrape("run_queue_length"), scrape("runs_admitted")) == (waiting, admitted)

    eventually(is_so, 60, f"{waiting} waiting and {admitted} admitted")


def run(memory, *argv, flags=(), **options):
    return client("run", "--json", "--memory", memory, *flags, "--", *argv, **options)


def result_of(process):
    return json.loads(process.communicate(timeout=120)[0])


@contextlib.contextmanager
def holding(memory):
    """A run that lasts for as long as the block."""
    long = nap()
    with run(memory, "sleep", long, flags=("--timeout", "200")) as process:
        [sleeper] = eventually(lambda: sleepers(long), 60)
        yield process
        with contextlib.suppress(psutil.NoSuchProcess):
            sleeper.kill()
        process.wait(60)


def test_a_run_waits_for_memory_and_its_timeout_and_duration_start_with_the_command(home):
    with contextlib.ExitStack() as stack:
        with holding("600m"):
            large = stack.enter_context(run("1g", "echo", "ran", flags=("--timeout", "3")))
            until_queue(home, 1, 1)
            small = stack.enter_context(run("64m", "true"))
            until_queue(home, 2, 1)
            assert b"number 1 in the queue" in large.stderr.readline()
            assert "ceilings.queue" in stockade.run(["true"], memory="64m").reason
            assert stockade.run(["mkfs.ext4", "/dev/no-such-disk"]).outcome == "blocked"
        result = result_of(large)
        assert (result["outcome"], result["stdout"], result["warning"]) == ("exited", "ran\n", None)
        assert result_of(small)["exit_code"] == 0
    first, second = sorted(home.events("run.finished"), key=lambda event: event["id"])[-2:]
    assert (first["argv"], second["argv"]) == (["echo", "ran"], ["true"])
    assert first["duration_ms"] < 3000 < first["queued_ms"]
    assert Scrape(home)("run_queue_wait_seconds_sum") > 3


def test_runs_and_sandboxes_count_each_other(home):
    with holding("600m"), pytest.raises(stockade.NoCapacity, match="Runs hold 600m"):
        stockade.Sandbox.create(limits={"memory": "600m"}, wait=0.1)
    with stockade.Sandbox.create(limits={"memory": "600m"}) as box, run("600m", "echo", "ran") as waiter:
        until_queue(home, 1, 0)
        assert stockade.run(["true"], memory="64m").ok
        box.stop()
        assert result_of(waiter)["stdout"] == "ran\n"


def test_a_full_house_refuses_the_impossible_at_once_and_lets_waiters_go(home, tmp_path):
    (large := tmp_path / "input").write_bytes(bytes(8 << 20))
    with holding("64m") as first, holding("64m"):
        for limits, remedy in (({"memory": "1100m"}, "memory_overcommit"), ({"cpus": 1000}, "Lower the CPU limit")):
            assert remedy in stockade.run(["true"], **limits).reason
        with large.open("rb") as stdin, run("64m", "wc", flags=["-i"], stdin=stdin):
            until_queue(home, 1, 2)
            assert stdin.tell() == 0, "its input stays with the caller"
        until_queue(home, 0, 2)
        assert "The caller left. The run was still in the queue" in last_finished(home)["reason"]
        with run("64m", "echo", "ran") as waiter:
            until_queue(home, 1, 2)
            home.stop()
            result = result_of(waiter)
        assert (result["outcome"], result["stdout"], result["duration_ms"]) == ("error", "", 0)
        assert "supervisor was stopped" in result["reason"]
        assert "never began" in result["reason"]
        assert "never began" not in result_of(first)["reason"]


def test_a_workspace_is_protected_as_it_is_after_the_wait(home, tmp_path):
    with ThreadPoolExecutor(1) as thread:
        with holding("1g"):
            call = thread.submit(stockade.run, ["cat", ".env"], workspace=tmp_path)
            until_queue(home, 1, 1)
            (tmp_path / ".env").write_text("secret")
        assert (call.result().exit_code, call.result().stdout) == (0, "")


def test_each_run_of_a_burst_gets_its_outcome(tmp_path):
    with Site(tmp_path, {"ceilings": {"runs": 2}}) as site:
        assert burst.wrong_results(burst.in_asyncio, 10) == []
        assert any(event.get("queued_ms") for event in site.events("run.finished"))
        assert burst.peak_memory(site.supervisor()) < 200e6
