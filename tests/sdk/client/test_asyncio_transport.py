"""`stockade.aio` waits on the event loop, takes threads only for blocking work, and clears up when cancelled."""

import asyncio
import io
import os
import threading

import pytest

import stockade
from stockade import aio
from stockade.client.asyncio_transport import POOL_THREADS, AsyncioTransport
from stockade.client.sandboxes import INSTANCE_LABEL
from stockade.client.wire import Frame

pytestmark = pytest.mark.timeout(60)
EXEC = "POST sandboxes/box/exec"
EXITED = {"outcome": "exited", "exit_code": 0}


async def cat(caller):
    async for data in caller.stdin.iter_any():
        await caller.send(Frame.STDOUT, data)
    return EXITED


async def until(check):
    while not check():
        await asyncio.sleep(0.001)


async def cancelled(task):
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


@pytest.fixture
async def box(mock):
    mock.streams[EXEC] = cat
    return await aio.Sandbox.connect("box")


@pytest.fixture
def threads(monkeypatch):
    """Those that are started from now on."""
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: (started.append(thread), start(thread)))
    return started


async def test_200_commands_at_once_take_no_thread(mock, box, threads):
    everyone = asyncio.Barrier(200)

    async def meet(caller):
        await everyone.wait()
        return await cat(caller)

    mock.streams[EXEC] = meet
    kinds = (bytes, io.BytesIO, lambda data: [data])
    results = await asyncio.gather(*(box.exec(["cat"], stdin=kinds[n % 3](b"%d" % n)) for n in range(200)))
    assert ([int(result.stdout) for result in results], threads) == (list(range(200)), [])


async def test_the_other_calls_take_no_thread(mock, box, threads):
    mock.streams |= dict.fromkeys(("POST runs", *(f"POST sandboxes/box/files/{a}" for a in ("read", "list"))), cat)
    mock.streams["POST sandboxes/box/files/write"] = lambda caller: asyncio.sleep(0, {})
    mock.answers |= {f"POST sandboxes/box/{action}": mock.row for action in ("stop", "start", "extend")}
    mock.answers["POST check"] = {"verdict": "allow", "rule": None, "reason": None}
    calls = [aio.run(["a"]), aio.check(["a"]), aio.Sandbox.connect("box"), box.info(), box.stop(), box.start()]
    await asyncio.gather(*calls, box.extend(1), box.read_file("a"), box.write_file("a", "b"), box.list_files())
    assert not threads


async def test_files_on_disk_share_a_pool(box, tmp_path, threads):
    (tmp_path / "file").write_text("content")
    files = [(tmp_path / "file").open("rb") for _ in range(3 * POOL_THREADS)]
    results = await asyncio.gather(*(box.exec(["cat"], stdin=file) for file in files))
    assert {result.stdout for result in results} == {"content"}
    assert len(threads) <= POOL_THREADS
    for file in files:
        file.close()


async def test_large_input_and_output_flow_at_the_same_time(box):
    data = os.urandom(5 << 20)
    assert (await box.exec(["cat"], stdin=data)).stdout_bytes == data


async def test_stalled_inputs_and_copies_hold_up_nothing_else(mock, box, tmp_path):
    go_on, many = threading.Event(), POOL_THREADS + 1

    def late():
        go_on.wait()
        yield b"late"

    async def stall(caller):
        await until(go_on.is_set)
        await caller.send(Frame.STDOUT, b"fcontent")
        return {}

    mock.streams["POST sandboxes/box/files/pack"] = stall
    execs = asyncio.gather(*(box.exec(["cat"], stdin=late()) for _ in range(many)))
    copies = asyncio.gather(*(box.copy_out("a", tmp_path / str(n)) for n in range(many)))
    try:
        await until(lambda: len(mock.seen) > many + POOL_THREADS)
        assert (await box.exec(["cat"], stdin=iter([b"soon"]))).stdout == "soon"
        await (await aio.Sandbox.create()).close()
    finally:
        go_on.set()
    assert ({result.stdout for result in await execs}, {copied.size for copied in await copies}) == ({"late"}, {7})


async def test_input_that_fails_is_raised(box):
    with pytest.raises(stockade.InvalidInput, match="not int"):
        await box.exec(["cat"], stdin=[b"a", 1])


async def test_the_blocking_api_works_inside_a_running_loop(box):
    assert stockade.Sandbox.connect("box").exec(["cat"], stdin="in").stdout == "in"


@pytest.mark.parametrize(
    ("route", "use"),
    [
        (EXEC, lambda box, _: box.exec(["a"])),
        (EXEC, lambda box, _: box.exec(["a"], on_stdout=lambda _: asyncio.Event().wait())),
        ("POST sandboxes/box/files/read", lambda box, _: box.read_file("a")),
        ("POST sandboxes/box/files/pack", lambda box, folder: box.copy_out("a", folder)),
    ],
)
async def test_a_cancelled_task_ends_after_its_work(mock, box, tmp_path, route, use):
    steps = []

    async def work(caller):
        await caller.send(Frame.STDOUT, b"fpart")
        steps.append("begun")
        await caller.cancelled.wait()
        await asyncio.sleep(0.02)
        steps.append("ended")
        await caller.send(Frame.ERROR, {"kind": "Unavailable", "message": "Cancelled."})

    mock.streams[route] = work
    task = asyncio.create_task(use(box, tmp_path))
    await until(lambda: steps)
    await cancelled(task)
    assert (steps, os.listdir(tmp_path)) == (["begun", "ended"], ["home"])


async def test_a_second_cancellation_does_not_spare_the_command(mock, box):
    started, ended = asyncio.Event(), threading.Event()

    async def work(caller):
        await caller.send(Frame.STDOUT, b"a")
        await caller.cancelled.wait()
        ended.set()
        return EXITED

    mock.streams[EXEC] = work
    task = asyncio.create_task(box.exec(["a"], on_stdout=lambda _: started.set()))
    await started.wait()
    while task.cancel():
        await asyncio.sleep(0)
    await until(ended.is_set)


async def test_a_creation_that_is_cancelled_with_its_answer_unread_is_undone(mock, monkeypatch):
    ready, may_answer = AsyncioTransport.ready, threading.Event()

    async def create():
        await until(may_answer.is_set)
        return mock.row

    async def cancel_when_ready(transport, sock, **options):
        monkeypatch.setattr(AsyncioTransport, "ready", ready)
        may_answer.set()
        await ready(transport, sock, **options)
        raise asyncio.CancelledError

    mock.answers["POST sandboxes"] = create
    monkeypatch.setattr(AsyncioTransport, "ready", cancel_when_ready)
    with pytest.raises(asyncio.CancelledError):
        await aio.Sandbox.create()
    assert mock.seen == ["POST sandboxes", "DELETE claims/box"]


def test_closing_goes_on_though_the_loop_ends(mock):
    """A sandbox with a chosen name takes two requests to close, so the second comes after the cancellation."""
    mock.row["labels"] = {INSTANCE_LABEL: "mine"}

    async def main():
        box = aio.Sandbox(stockade.Sandbox("box", mock.home, owned=True, instance="mine"))
        closing = asyncio.create_task(box.close())
        await asyncio.sleep(0)
        return closing

    assert asyncio.run(main()).cancelled()
    assert mock.seen == ["GET sandboxes/box", "DELETE claims/box"]


@pytest.mark.slow
async def test_a_burst_launches_the_supervisor_while_the_loop_runs(engineless):
    checks = asyncio.gather(*(aio.check(["ls"]) for _ in range(40)))
    await asyncio.sleep(0)
    assert not engineless.home.socket.exists()
    assert {verdict.verdict for verdict in await checks} == {"allow"}
