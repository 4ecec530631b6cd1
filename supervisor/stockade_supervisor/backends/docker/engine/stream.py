"""The stdio of one process in a container, over a connection taken from the Engine API."""

import asyncio
import contextlib
import socket
import struct
from typing import Self

from stockade.client.wire import Frame

_HEAD = struct.Struct(">BxxxI")
_CHUNK = 1 << 18


class Stream:
    """Uses the socket directly: an asyncio stream drops unread output when a write fails."""

    def __init__(self, link: socket.socket, tty: bool) -> None:
        self._link = link
        self._tty = tty
        self._buffer = bytearray()
        self._loop = asyncio.get_running_loop()

    @classmethod
    async def connect(cls, path: str, *, tty: bool) -> Self:
        link = socket.socket(socket.AF_UNIX)
        link.setblocking(False)
        try:
            await asyncio.get_running_loop().sock_connect(link, path)
        except BaseException:
            link.close()
            raise
        return cls(link, tty)

    async def handshake(self, request: bytes) -> tuple[int, bytes]:
        """Send an HTTP request. Return the status, and what has come of the body."""
        await self._loop.sock_sendall(self._link, request)
        while (end := self._buffer.find(b"\r\n\r\n")) < 0:
            if not await self._fill():
                raise ConnectionResetError
        status = int(self._buffer.split(None, 2)[1])
        del self._buffer[: end + 4]
        return status, bytes(self._buffer)

    async def read(self) -> tuple[Frame, bytes] | None:
        """The next piece of stdout or stderr, or None at the end. Cancelling this loses nothing."""
        while (piece := self._take()) is None:
            if not await self._fill():
                return None
        return piece

    async def write(self, data: bytes) -> bool:
        """Send to stdin. False means that the other side has gone."""
        try:
            await self._loop.sock_sendall(self._link, data)
        except OSError:
            return False
        return True

    def end_input(self) -> None:
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_WR)

    def fileno(self) -> int:
        return self._link.fileno()

    def close(self) -> None:
        """No read or write may be under way."""
        self._link.close()

    def _take(self) -> tuple[Frame, bytes] | None:
        if self._tty:
            source, start, end = 1, 0, len(self._buffer)
        elif len(self._buffer) >= _HEAD.size:
            source, size = _HEAD.unpack_from(self._buffer)
            start, end = _HEAD.size, _HEAD.size + size
        else:
            return None
        if not 0 < end <= len(self._buffer):
            return None
        data = bytes(self._buffer[start:end])
        del self._buffer[:end]
        return Frame.STDOUT if source == 1 else Frame.STDERR, data

    async def _fill(self) -> bool:
        # A flood of output must not hold up timers.
        await asyncio.sleep(0)
        while True:
            try:
                data = self._link.recv(_CHUNK)
            except BlockingIOError:
                await self._readable()
                continue
            except OSError:
                return False
            self._buffer += data
            return bool(data)

    async def _readable(self) -> None:
        ready = asyncio.Event()
        descriptor = self._link.fileno()
        self._loop.add_reader(descriptor, ready.set)
        try:
            await ready.wait()
        finally:
            self._loop.remove_reader(descriptor)
