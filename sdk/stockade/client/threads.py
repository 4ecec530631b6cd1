"""Runs a blocking call for an asyncio task, and passes the task's cancellation on to it.

Each call has a thread of its own. In a pool, a few long commands would hold up all the others.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from stockade.client.cancellation import CURRENT, Cancellation, on_cancel
from stockade.errors import StockadeError

T = TypeVar("T")
_WIND_UP_SECONDS = 30


async def in_thread(work: Callable[[], T], undo: Callable[[T], object] | None = None) -> T:
    """If the task is cancelled but the work succeeds all the same, its result is handed to `undo`."""
    cancellation = Cancellation()

    def begin() -> T:
        CURRENT.set(cancellation)
        return work()

    def wind_up() -> None:
        cancellation.cancel()
        if done.exception() is None and undo:
            with contextlib.suppress(StockadeError):
                undo(done.result())

    done = _started(begin)
    try:
        return await asyncio.wrap_future(done)
    except asyncio.CancelledError:
        # A second cancellation ends the waiting, but not the winding up.
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(_started(wind_up)), _WIND_UP_SECONDS)
        raise


def on_loop(listener: Callable[[Any], object]) -> Callable[[Any], None]:
    """For the thread to call. The listener, plain or async, runs on this loop, and the thread waits for it."""
    loop = asyncio.get_running_loop()

    async def call(value: Any) -> None:
        if inspect.isawaitable(answer := listener(value)):
            await answer

    def relay(value: Any) -> None:
        called = asyncio.run_coroutine_threadsafe(call(value), loop)
        with on_cancel(called.cancel):
            called.result()

    return relay


def _started(work: Callable[[], T]) -> concurrent.futures.Future[T]:
    done: concurrent.futures.Future[T] = concurrent.futures.Future()
    done.set_running_or_notify_cancel()

    def finish() -> None:
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(finish,), name="stockade call").start()
    return done
