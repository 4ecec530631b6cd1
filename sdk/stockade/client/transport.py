"""How a call waits. The client is written once, as coroutines that wait only through a `Transport`.

This one blocks, so such a coroutine never suspends, and `finish` runs it without an event loop.
`asyncio_transport` has the other.
"""

import selectors
import socket
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Literal, Protocol, TypeVar, cast

from stockade.host.home import Home

T = TypeVar("T")
Job = Literal["read", "dial", "launch", "hash", "copy out"]
"""A kind of blocking work on this host."""
QUIET_SEND: int = getattr(socket, "MSG_NOSIGNAL", 0)
"""So that a lost connection is an error, also in a program that lets SIGPIPE end it."""


class Waitable(Protocol):
    def fileno(self) -> int: ...


def wait_until_ready(sock: Waitable, to_write: bool, timeout: float | None) -> bool:
    with selectors.DefaultSelector() as watch:
        watch.register(sock, selectors.EVENT_WRITE if to_write else selectors.EVENT_READ)
        return bool(watch.select(timeout))


def finish(work: Coroutine[Any, Any, T]) -> T:
    """Run, in this thread, a coroutine that waits through a blocking `Transport`."""
    try:
        work.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise RuntimeError("A blocking call waited for an event loop.")


class Transport:
    """The way to a home's supervisor, for calls that block their thread."""

    blocks = True

    def __init__(self, home: Home | None = None) -> None:
        self.home = home or Home()

    async def ready(self, sock: Waitable, *, to_write: bool = False, timeout: float | None = None) -> None:
        """Wait until the socket can be read or written, or the time is up."""
        wait_until_ready(sock, to_write, timeout)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, job: Job, work: Callable[[], T], stop: Callable[[], Awaitable[object]] | None = None) -> T:
        """Do blocking work. If the call is cancelled meanwhile, `stop` makes the work end, and that is waited for."""
        return work()

    async def deliver(self, listener: Callable[[T], object], value: T) -> None:
        """Call a caller's listener."""
        listener(value)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Do the work beside the call."""
        # A daemon, since a read from a terminal cannot be interrupted.
        threading.Thread(target=finish, args=(work,), name="stockade stdin", daemon=True).start()

    async def wind_up(self, work: Coroutine[Any, Any, None]) -> None:
        """Clear up after a call that was interrupted."""
        await work
