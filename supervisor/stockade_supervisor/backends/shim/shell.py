"""A shell that is started ahead of time and waits for one command, which then begins within milliseconds."""

import asyncio
import os
from typing import Protocol

from stockade.client.wire import Frame
from stockade.errors import Unavailable
from stockade_supervisor.backends.ending import Ending, exited, failure
from stockade_supervisor.backends.process import Channel, Span

ANSWER_SECONDS = 0.25
"""A waiting shim that is slower than this may have been stopped, and is replaced."""
_TRAILER_BYTES = 64


class NoShell(Unavailable):
    """The image has no /bin/sh that can be a shim."""


class Stdio(Protocol):
    """The streams of a process that a backend has started."""

    async def read(self) -> tuple[Frame, bytes] | None:
        """The next piece of stdout or stderr, or None at their end."""

    async def write(self, data: bytes) -> bool:
        """To stdin. False when that is closed."""


class TrailerFilter:
    """Passes one stream on, up to the trailer. It holds back only what could be the trailer's start."""

    def __init__(self, token: bytes) -> None:
        self._marker = b"\x01" + token + b" "
        self._held = b""
        self.fields: list[bytes] | None = None

    def feed(self, data: bytes) -> bytes:
        if self.fields is not None:
            return b""
        data, self._held = self._held + data, b""
        start = data.find(self._marker)
        if start >= 0:
            line, end, _ = data[start + len(self._marker) :].partition(b"\n")
            if end or len(line) > _TRAILER_BYTES:
                self.fields = line.split()
            else:
                self._held = data[start:]
            return data[:start]
        start = data.rfind(b"\x01", -len(self._marker))
        if start >= 0 and self._marker.startswith(data[start:]):
            data, self._held = data[:start], data[start:]
        return data

    def rest(self) -> bytes:
        """What was held back, when the stream has ended without a trailer."""
        return self._held


class Shim:
    """The supervisor's end of a shim's stdio."""

    def __init__(self, stream: Stdio) -> None:
        self._stream = stream
        self._token = os.urandom(12).hex()
        self.complaint = ""
        """What came instead of an answer."""
        self.span = Span()
        self.memory_kills = range(0)
        """Those in the container while the command ran, numbered by the kernel's count."""
        self.signalled = False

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
        await self._stream.write(f"{self._token}\n{'1' if stdin else ''}\n{prepare}\n{run}\n".encode())

    async def pump(self, channel: Channel) -> Ending | None:
        """None if the shim ended without a trailer."""
        filters = {source: TrailerFilter(self._token.encode()) for source in (Frame.STDOUT, Frame.STDERR)}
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
        try:
            code, before, after, signalled = map(int, filters[Frame.STDOUT].fields or ())
        except ValueError:
            return failure("The command garbled the report of its own exit.")
        if code < 0:
            return failure("Cannot enter the working folder (cwd). Give one that exists in the sandbox.")
        if self.span.began is None:
            return failure("No process could be made for the command. Is its PID or memory limit reached?")
        self.memory_kills, self.signalled = range(before, after), signalled > 0
        return exited(code & 0xFF, memory_kills=after > before, signalled=self.signalled)
