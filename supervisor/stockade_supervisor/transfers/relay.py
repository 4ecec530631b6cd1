"""Stands between a transfer's script and the caller: data passes, and the script's complaints are kept."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator

from stockade.client.wire import Frame
from stockade_supervisor.backends.process import Channel, call_off, until_done_or_cancelled
from stockade_supervisor.tasks import cancel
from stockade_supervisor.transfers.scripts import READY, TIDIED, Script

_COMPLAINT_BYTES = 16 << 10
_STEP_SECONDS = 0.25
_TIDY_SECONDS = 10


class Relay:
    """The channel of one attempt."""

    # `watch` deals with a caller who has left.
    gone = False

    def __init__(self, caller: Channel, script: Script) -> None:
        self._caller, self._script = caller, script
        self._ready = asyncio.Event()
        self._moved = time.monotonic()
        self._waiting_for_caller = 0
        self.actor = caller.actor
        self.cancelled: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.on_resize: Callable[[int, int], None] | None = None
        self.complaint = b""
        self.size = 0
        self.tidied = False

    @property
    def began(self) -> bool:
        return self._ready.is_set()

    async def stdin(self) -> AsyncIterator[bytes]:
        await self._ready.wait()
        pieces = self._caller.stdin()
        while not self._caller.cancelled.done():
            with self._callers_turn():
                piece = await self._next(pieces)
            if piece is None:
                return
            self.size += len(piece)
            yield piece

    async def output(self, source: Frame, data: bytes) -> None:
        if source is Frame.STDERR:
            self.complaint = (self.complaint + data)[-_COMPLAINT_BYTES:]
            return
        if not self.began:
            if not data.startswith(READY):
                return
            self._ready.set()
            data = data[len(READY) :]
        if self._script.writes:
            self.tidied = self.tidied or TIDIED in data
        elif data:
            self.size += len(data)
            with self._callers_turn():
                await self._caller.output(source, data)

    def notice(self, text: str) -> None:
        self._caller.notice(text)

    async def watch(self) -> None:
        """Call the script off if it is stuck, or if the caller wants no more."""
        while not (self._caller.gone or self._caller.cancelled.done()):
            if not self._waiting_for_caller and time.monotonic() - self._moved > self._script.patience:
                call_off(self, f"The transfer made no progress for {self._script.patience:g} s.")
                return
            await asyncio.wait([self._caller.cancelled], timeout=_STEP_SECONDS)
        if self._script.writes:
            # Its input ends early, so it removes its draft and exits. After a kill, that takes another script.
            await asyncio.sleep(_TIDY_SECONDS)
        call_off(self, "The transfer was cancelled.")

    async def _next(self, pieces: AsyncIterator[bytes]) -> bytes | None:
        """A caller that sends nothing must not keep the script's input open."""

        async def read() -> bytes | None:
            return await anext(pieces, None)

        reading = asyncio.create_task(read(), name="read an upload")
        try:
            await until_done_or_cancelled(reading, self._caller)
            return reading.result() if reading.done() else None
        finally:
            await cancel(reading)

    @contextlib.contextmanager
    def _callers_turn(self) -> Iterator[None]:
        self._waiting_for_caller += 1
        try:
            yield
        finally:
            self._waiting_for_caller -= 1
            self._moved = time.monotonic()
