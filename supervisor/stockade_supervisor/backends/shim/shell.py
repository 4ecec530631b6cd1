"""A shell that is started ahead of time and waits for one command, which then begins within milliseconds."""

import asyncio
import os
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from stockade.client.wire import Frame
from stockade.errors import Unavailable
from stockade_egress.trailers import TrailerFilter
from stockade_supervisor.backends.ending import Ending, exited, failure
from stockade_supervisor.backends.process import Channel, Span
from stockade_supervisor.backends.shim import script

ANSWER_SECONDS = 0.25
"""A waiting shim that is slower than this may have been stopped, and is replaced."""


class NoShell(Unavailable):
    """The image has no /bin/sh that can be a shim."""


class Stdio(Protocol):
    """The streams of a process that a backend has started."""

    async def read(self) -> tuple[Frame, bytes] | None:
        """The next piece of stdout or stderr, or None at their end."""

    async def write(self, data: bytes) -> bool:
        """To stdin. False when that is closed."""


class Report(NamedTuple):
    """What a shim's trailer says."""

    ending: Ending
    memory_kills: range = range(0)
    """Those in the container while the command ran, numbered by the kernel's count."""
    signalled: bool = False


def read_trailer(fields: Sequence[bytes | str], *, began: bool) -> Report:
    try:
        code, before, after, signalled = map(int, fields)
    except ValueError:
        return Report(failure("The command garbled the report of its own exit."))
    if code < 0:
        return Report(failure("Cannot enter the working folder (cwd). Give one that exists in the sandbox."))
    if not began:
        return Report(failure("No process could be made for the command. Is its PID or memory limit reached?"))
    ending = exited(code & 0xFF, memory_kills=after > before, signalled=signalled > 0)
    return Report(ending, range(before, after), signalled > 0)


class Shim:
    """The supervisor's end of a shim's stdio."""

    def __init__(self, stream: Stdio) -> None:
        self._stream = stream
        self.token = os.urandom(12).hex()
        self.complaint = ""
        """What came instead of an answer."""
        self.span = Span()
        self.report: Report | None = None

    async def answers(self, seconds: float, *, load_python: bool = False) -> bool:
        """Asked before the command is sent, so that replacing a silent shim never runs a command twice."""
        try:
            async with asyncio.timeout(seconds):
                await self._stream.write(b"python\n" if load_python else b"\n")
                piece = await self._stream.read()
        except TimeoutError:
            return False
        if piece and piece != (Frame.STDOUT, b"\n"):
            self.complaint = piece[1].decode(errors="replace").strip()
        return piece == (Frame.STDOUT, b"\n")

    async def send(self, prepare: str, run: str, *, stdin: bool) -> None:
        await self._stream.write(self.lines(prepare, run, stdin=stdin).encode())

    def lines(self, prepare: str, run: str, *, stdin: bool) -> str:
        """What `send` sends."""
        return script.lines(self.token, prepare, run, stdin=stdin)

    async def pump(self, channel: Channel) -> Ending | None:
        """None if the shim ended without a trailer."""
        filters = {source: TrailerFilter(self.token.encode()) for source in (Frame.STDOUT, Frame.STDERR)}
        while any(each.fields is None for each in filters.values()):
            piece = await self._stream.read()
            if piece is None:
                self.span.over = True
                for source, each in filters.items():
                    await channel.output(source, each.rest())
                return None
            source, data = piece[0], filters[piece[0]].feed(piece[1])
            if self.span.began is None and source is Frame.STDOUT and data:
                self.span.began, data = asyncio.get_running_loop().time(), data.removeprefix(b"\n")
            await channel.output(source, data)
        self.span.over = True
        self.report = read_trailer(filters[Frame.STDOUT].fields or (), began=self.span.began is not None)
        return self.report.ending
