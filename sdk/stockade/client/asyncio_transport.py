"""Lets the client's coroutines wait on the running event loop, so that a call takes no thread."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from stockade.client.transport import Job, Transport, Waitable, wait_until_ready

T = TypeVar("T")
POOL_THREADS = 16
_WIND_UP_SECONDS = 30
_WATCH_SECONDS = 0.2
# A loop keeps only weak references to its tasks.
_tasks: set[asyncio.Task[None]] = set()


@functools.cache
def _pool(job: Job) -> ThreadPoolExecutor:
    """One for each kind of work, so that long copies hold up no launch, and nothing of the application's."""
    return ThreadPoolExecutor(POOL_THREADS, f"stockade {job}")


# A child has none of the pools' threads.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


class AsyncioTransport(Transport):
    """The way to a home's supervisor, for tasks."""

    blocks = False

    async def ready(self, sock: Waitable, *, to_write: bool = False, timeout: float | None = None) -> None:
        loop, is_ready, number = asyncio.get_running_loop(), asyncio.Event(), sock.fileno()
        unwatch: Callable[[int], bool]
        watch, unwatch = (loop.add_writer, loop.remove_writer) if to_write else (loop.add_reader, loop.remove_reader)
        try:
            watch(number, is_ready.set)
        except NotImplementedError:
            unwatch = _watch_from_a_thread(sock, to_write, is_ready)
        timer = loop.call_later(timeout, is_ready.set) if timeout else None
        try:
            await is_ready.wait()
        finally:
            unwatch(number)
            if timer:
                timer.cancel()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, job: Job, work: Callable[[], T], stop: Callable[[], Awaitable[object]] | None = None) -> T:
        working = _pool(job).submit(contextvars.copy_context().run, work)

        async def end(stop: Callable[[], Awaitable[object]]) -> None:
            await stop()
            with contextlib.suppress(Exception):
                await asyncio.wrap_future(working)

        try:
            return await asyncio.wrap_future(working)
        except asyncio.CancelledError:
            if not working.cancel() and stop:
                await self.wind_up(end(stop))
            raise

    async def deliver(self, listener: Callable[[T], object], value: T) -> None:
        if inspect.isawaitable(answer := listener(value)):
            await answer

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        _kept(asyncio.create_task(work, name="stockade stdin"))

    async def wind_up(self, work: Coroutine[Any, Any, None]) -> None:
        """A second cancellation ends the waiting, but not the work."""
        await asyncio.wait([_kept(_Uncancellable(work, name="stockade wind-up"))], timeout=_WIND_UP_SECONDS)


def _watch_from_a_thread(sock: Waitable, to_write: bool, is_ready: asyncio.Event) -> Callable[[Any], bool]:
    """The event loop of Windows cannot watch a socket. Returns what ends the watch."""
    loop, wanted = asyncio.get_running_loop(), [True]

    def watch() -> None:
        # The socket, or the loop, may have been closed meanwhile.
        with contextlib.suppress(OSError, ValueError):
            while wanted and not wait_until_ready(sock, to_write, _WATCH_SECONDS):
                pass
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(is_ready.set)

    threading.Thread(target=watch, name="stockade watch", daemon=True).start()
    return lambda _: wanted.pop()


async def uninterrupted(work: Coroutine[Any, Any, None]) -> None:
    """Once begun, the work goes on even if the caller's task is cancelled."""
    task = _kept(_Uncancellable(work, name="stockade removal"))
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task], timeout=_WIND_UP_SECONDS)
        raise


class _Uncancellable(asyncio.Task[None]):
    """A shield is not enough: when `asyncio.run` ends, it cancels every task, and then waits for them."""

    def cancel(self, msg: object = None) -> bool:
        return False


def _kept(task: asyncio.Task[None]) -> asyncio.Task[None]:
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task
