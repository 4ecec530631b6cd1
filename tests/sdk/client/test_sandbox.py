"""On-demand sandboxes from Python, blocking and with asyncio."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import stockade
from stockade import Sandbox, SandboxSpec, aio
from tests.support.site import eventually, unique

pytestmark = pytest.mark.docker


@pytest.fixture(scope="module")
def box(shared):
    with Sandbox.create() as made:
        yield made


def objects(site, name):
    return [found for kind in ("container", "network", "volume") for found in site.objects(kind, sandbox=name)]


def is_running(box, line):
    return box.exec(["pgrep", "-xf", line]).ok


@pytest.mark.docker_only
def test_it_goes_with_its_data_even_after_an_exception(shared, transport, monkeypatch):
    monkeypatch.setenv("PASSED", "from here")
    spec = SandboxSpec(ttl="5m", env={"A": "spec"}, pass_env=["PASSED"] if transport == "socket" else [])
    with pytest.raises(ZeroDivisionError), Sandbox.create(spec, name=unique(), env={"A": "keyword"}) as box:
        assert box.exec(["printenv", "A", "PASSED"]).stdout == "keyword\n" + "from here\n" * len(spec.pass_env)
        assert len(objects(shared, box.name)) == 4
        with pytest.raises(stockade.Conflict):
            Sandbox.create(name=box.name)
        raise ZeroDivisionError
    assert not objects(shared, box.name)
    box.close()
    gone = box.exec(["true"])
    assert (gone.outcome, gone.exit_code) == ("error", 125)
    with pytest.raises(stockade.NotFound):
        Sandbox.connect(box.name)


def test_closing_spares_a_later_sandbox_of_the_same_name(shared):
    first = Sandbox.create(name=unique())
    shared.call("DELETE", f"claims/{first.name}", {"owner": "sdk"})
    with Sandbox.create(name=first.name) as second:
        first.close()
        assert second.exec(["true"]).ok


def test_mistakes_raise(shared):
    for arguments, keys in [(["demo"], {}), ([], {"tll": "1m"}), ([], {"name": "../x"}), ([], {"name": ""})]:
        with pytest.raises(stockade.InvalidInput):
            Sandbox.create(*arguments, **keys)
    for name in ("", "..", "a/b", "a?b", None):
        with pytest.raises(stockade.InvalidInput):
            Sandbox.connect(name)


def test_a_connected_sandbox_is_managed_but_not_removed(box):
    with Sandbox.connect(box.name) as same:
        before = same.info().expires_at
        assert abs(same.extend("30m", reason="more").expires_at - before - timedelta(minutes=30)).total_seconds() < 1
        assert same.stop().state == "stopped"
        stopped = same.exec(["true"])
        assert (stopped.outcome, stopped.exit_code) == ("error", 125)
        assert same.start().state == "running"
    assert box.exec(["true"]).ok


def test_exec_takes_stdin_env_and_cwd(box):
    result = box.exec(["sh", "-c", 'pwd; echo "$A"; cat'], stdin=b"in", env={"A": "b"}, cwd="/tmp", timeout=30)
    assert result.stdout == "/tmp\nb\nin"


def test_a_timeout_ends_one_tree_and_a_background_job_holds_nothing_up(box):
    assert box.exec(["sh", "-c", "sleep 601 & echo done"], timeout=60).stdout == "done\n"
    assert box.exec(["sh", "-c", "setsid sleep 602 & sleep 602"], timeout=1).timed_out
    assert (is_running(box, "sleep 601"), is_running(box, "sleep 602")) == (True, False)


def test_threads_share_a_sandbox(box):
    def work(number):
        box.write_file(f"threads/{number}", str(number))
        return box.exec(["cat", f"threads/{number}"]).stdout

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(12))) == list(map(str, range(12)))


def test_a_dead_callers_sandbox_and_data_go_at_the_ttl(shared):
    code = "import os, stockade\nwith stockade.Sandbox.create(ttl=8) as box: print(box.name); os._exit(0)"
    name = subprocess.check_output([sys.executable, "-uc", code], text=True).strip()
    eventually(lambda: shared.events("sandbox.removed", sandbox=name), 90)
    assert shared.events("ttl.expired", sandbox=name)
    assert not objects(shared, name)


async def test_aio_is_not_bound_by_the_default_pool(box):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    same = await aio.Sandbox.connect(box.name)
    # Each command ends only once all have begun.
    script = 'mkdir -p met; touch met/$0; until [ "$(ls met | wc -l)" = 8 ]; do sleep 0.2; done'
    results = await asyncio.gather(*(same.exec(["sh", "-c", script, str(n)], timeout=60) for n in range(8)))
    assert all(result.ok for result in results)


async def test_cancelling_a_task_ends_its_command(box):
    started, threads = asyncio.Event(), []

    async def listen(_):
        threads.append(threading.current_thread())
        started.set()

    same = await aio.Sandbox.connect(box.name)
    task = asyncio.create_task(same.exec(["sh", "-c", "echo; sleep 603"], timeout=600, on_stdout=listen))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert threads == [threading.current_thread()]
    assert not is_running(box, "sleep 603")


async def test_aio_offers_all_that_the_blocking_side_does(shared, tmp_path):
    assert {name for name in dir(Sandbox) if name[0] != "_"} == {name for name in dir(aio.Sandbox) if name[0] != "_"}
    assert (await aio.run(["echo", "hi"])).stdout == "hi\n"
    assert (await aio.check(["git", "push"])).verdict == "approve"
    async with await asyncio.create_task(aio.Sandbox.create(ttl="5m")) as box:
        await box.write_file("a", "text")
        await box.copy_out("a", tmp_path)
        await box.copy_in(tmp_path / "a", "b")
        assert (await box.read_file("b"), await box.read_range("b", 1, 2)) == (b"text", b"ex")
        assert [entry.name for entry in await box.list_files()] == ["a", "b"]
        assert (await box.info()).expires_at < (await box.extend(60)).expires_at
        assert [(await box.stop()).state, (await box.start()).state] == ["stopped", "running"]
    assert not objects(shared, box.name)


async def test_cancelling_a_creation_leaves_nothing(shared):
    name = unique()
    task = asyncio.create_task(aio.Sandbox.create(name=name))
    while name not in [row["name"] for row in shared.call("GET", "sandboxes")]:
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    eventually(lambda: shared.events("sandbox.removed", sandbox=name))
    assert not objects(shared, name)


async def test_callers_wait_for_capacity(site):
    site.configure(ceilings={"sandboxes": 1})
    first = await aio.Sandbox.create()
    waiting, leaving = (asyncio.create_task(aio.Sandbox.create(wait="2m")) for _ in range(2))
    with pytest.raises(stockade.NoCapacity, match="Waited 1 s"):
        await aio.Sandbox.create(wait=1)
    assert not (waiting.done() or leaving.done())
    leaving.cancel()
    await asyncio.wait([leaving])
    await first.close()
    async with await waiting as second:
        assert [row["name"] for row in site.call("GET", "sandboxes")] == [second.name]
