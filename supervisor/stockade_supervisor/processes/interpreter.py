"""A session's interpreter is one long exec. This is that exec's channel, and follows each command within it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from stockade.client.wire import Frame
from stockade.errors import StockadeError
from stockade_supervisor.actors import Actor
from stockade_supervisor.backends.ending import Ending, exited, failure
from stockade_supervisor.backends.process import Channel, Span, call_off
from stockade_supervisor.processes.dialects import Dialect
from stockade_supervisor.processes.remarks import Remarks

LONGEST_REPORT = 64 << 20
_STREAMS = (Frame.STDOUT, Frame.STDERR)
_REMINDERS, _REMINDER_SECONDS = 15, 0.2
_COMPLAINT_BYTES = 500


class Interpreter:
    """What it prints between two commands is dropped. `life` is its exec, once that has been started."""

    gone = False
    life: asyncio.Task[Ending]

    def __init__(self, token: str, dialect: Dialect, actor: Actor) -> None:
        self.actor, self.dialect = actor, dialect
        self.cancelled: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.on_resize: Callable[[int, int], None] | None = None
        self.pid: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self.complaint = b""
        """The last that it printed before it was ready."""
        self.step: Step | None = None
        self._remarks = {stream: Remarks(token) for stream in _STREAMS}
        self._input: asyncio.Queue[str | None] = asyncio.Queue()
        self.send(dialect.greeting)

    def send(self, text: str | None) -> None:
        """None ends its input, and so the interpreter."""
        self._input.put_nowait(text)

    async def stdin(self) -> AsyncIterator[bytes]:
        while (text := await self._input.get()) is not None:
            yield text.encode()

    async def output(self, source: Frame, data: bytes) -> None:
        for piece in self._remarks[source].feed(data):
            if self.step and self.pid.done():
                await self.step.hear(source, piece)
            elif isinstance(piece, bytes):
                self.complaint = (self.complaint + piece)[-_COMPLAINT_BYTES:]
            elif piece.startswith("ready ") and not self.pid.done():
                self.pid.set_result(_number(piece[6:]) or 0)

    def notice(self, text: str) -> None:
        pass


class Step:
    """A `Process`: one command within an interpreter. `reap` kills its processes, and signals the one that it names."""

    span: Span | None = None

    def __init__(
        self, interpreter: Interpreter, command_id: str, caller: Channel, reap: Callable[[int], Awaitable[None]]
    ) -> None:
        self._interpreter, self._id, self._caller, self._reap = interpreter, command_id, caller, reap
        self._open: set[Frame] = set()
        self._ends = 0
        self._over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.code = 0
        self.folder: str | None = None
        self.report = bytearray()

    async def hear(self, source: Frame, piece: bytes | str) -> None:
        if isinstance(piece, bytes):
            if piece and source in self._open:
                await self._caller.output(source, piece)
            return
        word, _, rest = piece.partition(" ")
        command_id, code, folder = [*rest.split(" ", 2), "", ""][:3]
        if word == "begin" and command_id == self._id:
            self._open.add(source)
        elif word == "part" and source in self._open and len(self.report) < LONGEST_REPORT:
            self.report += rest.encode()
        elif word == "end" and command_id == self._id and source in self._open:
            self._open.remove(source)
            self.code, self.folder, self._ends = (_number(code) or 0) & 0xFF, folder or None, self._ends + 1
            if self._ends == len(_STREAMS):
                self._over.set_result(None)

    async def pump(self, channel: Channel) -> Ending:
        return exited(self.code) if await self._wait(None) and self._over.done() else self._last_ending()

    async def write(self, data: bytes) -> bool:
        return False

    def end_input(self) -> None:
        pass

    async def kill(self) -> None:
        """Interrupt it. An interpreter that does not heed that is ended."""
        interpreter = self._interpreter
        with contextlib.suppress(StockadeError):
            await self._reap(interpreter.pid.result())
            for _ in range(_REMINDERS):
                interpreter.send(interpreter.dialect.reminder(self._id))
                if await self._wait(_REMINDER_SECONDS):
                    return
        call_off(interpreter, "A command did not stop when it was interrupted.")
        await asyncio.wait([interpreter.life])

    async def _wait(self, seconds: float | None) -> bool:
        either: list[asyncio.Future[None] | asyncio.Future[Ending]] = [self._over, self._interpreter.life]
        return bool((await asyncio.wait(either, timeout=seconds, return_when=asyncio.FIRST_COMPLETED))[0])

    def _last_ending(self) -> Ending:
        life = self._interpreter.life
        return failure("The supervisor was stopped.") if life.cancelled() else life.result()


def _number(text: str) -> int | None:
    """The sandbox chooses the text."""
    return int(text) if text.isascii() and text.isdigit() and len(text) < 8 else None
