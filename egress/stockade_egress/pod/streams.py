"""What the steward holds for a supervisor to pull from and write to: a command's stdio, or a connection."""

import asyncio
import contextlib
import os
import socket
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from stockade_egress.pod import layout, wire
from stockade_egress.trailers import TrailerFilter

STDOUT, STDERR = 1, 2
_READ_BYTES = 1 << 18
_SMALL, _PIECE_COST = 4096, 160
"""A piece takes so much memory beside its bytes, so small ones are joined."""
_DRAINING_SECONDS = 1.0
_WINDOW = 1 << 19
"""With more than this unread, a writer waits for the supervisor that is reading."""


async def _ready(descriptor: int, *, writing: bool = False) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    add, remove = (loop.add_writer, loop.remove_writer) if writing else (loop.add_reader, loop.remove_reader)
    add(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        remove(descriptor)


async def read_some(descriptor: int) -> bytes:
    """Nothing at the end. A FIFO is not ready until somebody has opened its other side."""
    while True:
        await _ready(descriptor)
        try:
            return os.read(descriptor, _READ_BYTES)
        except BlockingIOError:
            continue
        except OSError:
            return b""


async def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            await _ready(descriptor, writing=True)


class Stream:
    """Output waits here, with its offsets, until a pull shows that the supervisor has it."""

    def __init__(self) -> None:
        self.on_growth: Callable[[], None] = lambda: None
        self.reader: object = None
        """The link that pulls from it. Without one, a background command's oldest output makes way."""
        self.kept: int | None = None
        """For a background command, how much of each stream is worth keeping."""
        self.size = 0
        self.ending: dict[str, Any] | None = None
        self.lost = False
        self.changed = asyncio.Event()
        self._pieces: deque[tuple[int, int, bytes]] = deque()
        self._totals = {STDOUT: 0, STDERR: 0}
        self._input: int | None = None
        self._writing = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._descriptors: set[int] = set()

    async def pull(self, have: list[int], began: bool) -> wire.Message:
        """`have` is the end of what the supervisor has of stdout and stderr, and `began` whether it knows of that."""
        while self._pieces and (first := self._pieces[0])[1] + len(first[2]) <= have[first[0] - 1]:
            self.size -= len(self._pieces.popleft()[2]) + _PIECE_COST
        self.wake()
        while not (self._pieces or self.ending is not None or (self.began and not began)):
            await self.changed.wait()
        sent, size = list[tuple[int, int, bytes]](), 0
        for piece in self._pieces:
            if (size := size + len(piece[2])) > wire.PIECE_BYTES or len(sent) == 4096:
                break
            sent.append(piece)
        told = {"pieces": [(source, offset, len(data)) for source, offset, data in sent], "began": self.began}
        if self.ending is not None and len(sent) == len(self._pieces):
            told |= {"ending": self.ending | {"lost": self.lost}}
        return told, b"".join(piece[2] for piece in sent)

    @property
    def began(self) -> bool:
        return True

    async def write(self, data: bytes, *, close: bool) -> bool:
        """False if it takes no more."""
        return await self._own(self._write(data, close))

    def drop_oldest(self) -> None:
        source, offset, data = self._pieces.popleft()
        self.size -= len(data) + _PIECE_COST
        self.lost = self.lost or offset + len(data) > self._totals[source] - (self.kept or 0)

    def wake(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()

    async def close(self) -> None:
        self._end({})
        await self._release()

    async def _write(self, data: bytes, close: bool) -> bool:
        async with self._writing:
            if self._input is None:
                return False
            try:
                await write_all(self._input, data)
            except OSError:
                return False
            if close:
                self._end_input(self._input)
                self._input = None
            return True

    def _end_input(self, descriptor: int) -> None:
        self._descriptors.remove(descriptor)
        os.close(descriptor)

    def _start(self, job: Any) -> "asyncio.Task[Any]":
        self._tasks.add(task := asyncio.create_task(job))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _own(self, job: Any) -> bool:
        """A job that `_release` cuts short gives False."""
        await asyncio.wait([task := self._start(job)])
        return not task.cancelled() and bool(task.result())

    async def _add(self, source: int, data: bytes) -> None:
        if data:
            if self._pieces and (last := self._pieces[-1])[0] == source and len(last[2]) < _SMALL:
                self._pieces[-1] = source, last[1], last[2] + data
            else:
                self._pieces.append((source, self._totals[source], data))
                self.size += _PIECE_COST
            self._totals[source] += len(data)
            self.size += len(data)
            self.on_growth()
        self.wake()
        while self.size > _WINDOW and (self.reader or self.kept is None):
            await self.changed.wait()

    def _end(self, ending: dict[str, Any]) -> None:
        if self.ending is None:
            self.ending = ending | {"at": time.time()}
            self.wake()

    async def _release(self) -> None:
        others = self._tasks - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        self._input = None
        while self._descriptors:
            os.close(self._descriptors.pop())


class Connection(Stream):
    """To a port on the pod's loopback."""

    def __init__(self, connected: socket.socket) -> None:
        super().__init__()
        self._input = descriptor = connected.detach()
        self._descriptors.add(descriptor)
        self._start(self._pump(descriptor))

    async def _pump(self, descriptor: int) -> None:
        while data := await read_some(descriptor):
            await self._add(STDOUT, data)
        self._end({})

    def _end_input(self, descriptor: int) -> None:
        with contextlib.suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as same:
            same.shutdown(socket.SHUT_WR)


class Command(Stream):
    """A process beside the agent, with three FIFOs for its stdio. A fourth is held by its shim alone.

    `token` is that of the shim's trailers.
    """

    def __init__(self, name: str, token: str, on_orphaned: Callable[[], Awaitable[None]] | None = None) -> None:
        super().__init__()
        self.name, self._began = name, False
        self._paths = [f"{layout.POD_DIR}/{name}.{number}" for number in range(4)]
        self._filters = {source: TrailerFilter(token.encode()) for source in (STDOUT, STDERR)}
        self._open = {STDOUT, STDERR}
        for path in self._paths:
            os.mkfifo(path)
            os.chmod(path, 0o666)
        # Open both ways, it takes input before the process has its side.
        self._input = self._opened(0, os.O_RDWR)
        for source in (STDOUT, STDERR):
            self._start(self._pump(source, self._opened(source, os.O_RDONLY)))
        self._start(self._outlive(self._opened(3, os.O_RDONLY), on_orphaned))

    @property
    def began(self) -> bool:
        return self._began

    async def write(self, data: bytes, *, close: bool) -> bool:
        # Input that ends before the process has opened it would leave that process waiting for ever.
        while close and not self._began and self.ending is None:
            await self.changed.wait()
        return await super().write(data, close=close)

    async def _pump(self, source: int, descriptor: int) -> None:
        trailer = self._filters[source]
        while data := await read_some(descriptor):
            self._connected()
            data = trailer.feed(data)
            if source == STDOUT and data and not self._began:
                self._began, data = True, data.removeprefix(b"\n")
            await self._add(source, data)
            if trailer.fields is not None:
                await self._finish(source)
        await self._add(source, trailer.rest())
        await self._finish(source)

    async def _outlive(self, descriptor: int, on_orphaned: Callable[[], Awaitable[None]] | None) -> None:
        """A command that has killed its shim would otherwise hold the streams open, and never be reported."""
        while await read_some(descriptor):
            pass
        if on_orphaned and self.ending is None:
            await on_orphaned()
            await asyncio.sleep(_DRAINING_SECONDS)
            self._end({"trailer": []})

    async def _finish(self, source: int) -> None:
        self._open.discard(source)
        if not self._open and self.ending is None:
            fields = self._filters[STDOUT].fields or ()
            self._end({"trailer": [field[:20].decode("ascii", "replace") for field in fields[:5]]})
            # The shim waits for this. What the command has left in the background is read on, and dropped.
            self._start(self._write(b"", close=True))

    async def close(self) -> None:
        """A job that the command has left would die of its next write, so the FIFOs stay while anybody has them."""
        ended_by_itself = self.ending is not None
        self._unlink()
        self._end({})
        if not ended_by_itself:
            await self._release()
            return
        while pumps := set(self._tasks):
            await asyncio.wait(pumps)
        await self._release()

    def _opened(self, number: int, flags: int) -> int:
        self._descriptors.add(descriptor := os.open(self._paths[number], flags | os.O_NONBLOCK))
        return descriptor

    def _connected(self) -> None:
        """From now on a write fails once the process has closed its input."""
        if self._paths and self._input is not None:
            with contextlib.suppress(OSError):
                only_writing = os.open(self._paths[0], os.O_WRONLY | os.O_NONBLOCK)
                self._start(self._swap_input(only_writing))
                self._descriptors.add(only_writing)
        self._unlink()

    async def _swap_input(self, descriptor: int) -> None:
        async with self._writing:
            both, self._input = self._input, descriptor if self._input is not None else None
            self._end_input(descriptor if both is None else both)

    def _unlink(self) -> None:
        while self._paths:
            os.unlink(self._paths.pop())
