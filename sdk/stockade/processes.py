"""A Python caller's handle on one background process, in both forms."""

from datetime import datetime
from typing import Unpack

from stockade.client.processes import NotStarted, ProcessCalls
from stockade.client.transport import Transport, finish
from stockade.options import Duration, Input, Listeners
from stockade.results import Output, Result

__all__ = ["AsyncProcess", "NotStarted", "Process"]


class _Process:
    def __init__(self, calls: ProcessCalls) -> None:
        self._calls = calls
        self.id, self.argv = calls.row["id"], tuple(calls.row["argv"])
        self.started_at = datetime.fromisoformat(calls.row["started_at"])

    @property
    def running(self) -> bool:
        """Whether it runs now. Until it has ended, this asks the supervisor, and blocks for the answer."""
        return finish(self._calls.is_running(Transport(self._calls.transport.home)))

    def __repr__(self) -> str:
        return f"Process({self.id!r}, {list(self.argv)!r:.200})"


class Process(_Process):
    """A command that runs on in a sandbox, whatever becomes of its caller or of the supervisor. Get one from `spawn`.

    Any method raises NotFound once the sandbox is gone, and Unavailable if Stockade fails: then ask again.
    """

    def output(self, after: Output | None = None) -> Output:
        """Return what it has printed so far, or only what has come `after` an earlier answer."""
        return finish(self._calls.output(after))

    def wait(self, timeout: Duration | None = None, **listeners: Unpack[Listeners]) -> Result:
        """Return how it ended, with its output. Listeners get that from its start, and then as it comes.

        Raises TimeoutError if it still runs after `timeout`, and leaves it running.
        """
        return finish(self._calls.wait(timeout, listeners))

    def write(self, data: Input = b"", *, close: bool = False) -> None:
        """Send to its stdin, and with `close` end that. Raises Conflict if it takes no more input."""
        finish(self._calls.write(data, close=close))

    def kill(self) -> None:
        """End it and all that it has started, with SIGKILL. Raises Conflict while the sandbox is paused."""
        finish(self._calls.kill())


class AsyncProcess(_Process):
    """A command that runs on in a sandbox, whatever becomes of its caller or of the supervisor. Get one from `spawn`.

    Any method raises NotFound once the sandbox is gone, and Unavailable if Stockade fails. Cancelling spares it.
    """

    async def is_running(self) -> bool:
        """Return `running`, without blocking the event loop."""
        return await self._calls.is_running(self._calls.transport)

    async def output(self, after: Output | None = None) -> Output:
        """Return what it has printed so far, or only what has come `after` an earlier answer."""
        return await self._calls.output(after)

    async def wait(self, timeout: Duration | None = None, **listeners: Unpack[Listeners]) -> Result:
        """Return how it ended, with its output. Listeners get that from its start, and then as it comes.

        Raises TimeoutError if it still runs after `timeout`, and leaves it running.
        """
        return await self._calls.wait(timeout, listeners)

    async def write(self, data: Input = b"", *, close: bool = False) -> None:
        """Send to its stdin, and with `close` end that. Raises Conflict if it takes no more input."""
        await self._calls.write(data, close=close)

    async def kill(self) -> None:
        """End it and all that it has started, with SIGKILL. Raises Conflict while the sandbox is paused."""
        await self._calls.kill()
