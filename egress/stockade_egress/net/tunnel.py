"""Carries bytes both ways until both sides are done, passing half-closes on.

Between two sockets the bytes stay in the kernel, so an open or stalled tunnel holds no buffer here.
"""

import asyncio
import fcntl
import os
import socket
from collections.abc import Callable
from contextlib import suppress

from stockade_egress.net.link import Link, Stream

_PIPE_SIZE = 1 << 20
_PIPES = 4
_FLAGS = os.SPLICE_F_MOVE | os.SPLICE_F_NONBLOCK
_MOVES_PER_TURN = 8

Pipe = tuple[int, int]


class Pipes:
    """A few large pipes, lent out for as long as they hold bytes. Their pages count as the gate's memory."""

    def __init__(self) -> None:
        self.scratch = memoryview(bytearray(128 * 1024))
        self._free: list[Pipe] = []
        self._allowance = _PIPES
        self._denied = 0

    def take(self) -> Pipe | None:
        if self._free:
            return self._free.pop()
        if not self._allowance:
            return None
        self._allowance -= 1
        pipe: Pipe | None = None
        try:
            pipe = os.pipe()
            fcntl.fcntl(pipe[1], fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        except OSError:
            # All gates on a host share one user's quota of pipe pages.
            for end in pipe or ():
                os.close(end)
            self._denied += 1
            return None
        return pipe

    def give_back(self, pipe: Pipe) -> None:
        self._free.append(pipe)

    def discard(self, pipe: Pipe) -> None:
        os.close(pipe[0])
        os.close(pipe[1])
        self._allowance += 1

    def release(self) -> None:
        """Leave unused pipes to other gates, and try again for those that were denied."""
        while self._free:
            self.discard(self._free.pop())
        self._allowance += self._denied
        self._denied = 0


class _Flow:
    """One direction between two sockets."""

    def __init__(self, source: Link, sink: Link, pipes: Pipes, ended: Callable[[bool], None]) -> None:
        self._source = source
        self._sink = sink
        self._pipes = pipes
        self._ended: Callable[[bool], None] | None = ended
        self._pipe: Pipe | None = None
        self._held = 0

    def run(self) -> None:
        for _ in range(_MOVES_PER_TURN):
            if not self._ended or not self._move():
                return
        asyncio.get_running_loop().call_soon(self.run)

    def stop(self) -> None:
        self._ended = None
        if self._pipe:
            # It holds this tunnel's bytes, which must never reach another.
            self._pipes.discard(self._pipe)
            self._pipe = None

    def _move(self) -> bool:
        """Move one batch, and say whether another may follow at once."""
        if self._pipe:
            return self._write(self._pipe, self._held)
        pipe = self._pipes.take()
        count = 0
        try:
            if pipe:
                count = os.splice(self._source.fd, pipe[1], _PIPE_SIZE, flags=_FLAGS)
            else:
                count = self._source.sock.recv_into(self._pipes.scratch, 0, socket.MSG_PEEK)
            if not count:
                self._sink.end_sending()
                self._end(broken=False)
        except BlockingIOError:
            self._source.on_readable = self.run
        except OSError:
            self._end(broken=True)
        if count:
            self._pipe, self._held = pipe, count
            return self._write(pipe, count)
        if pipe:
            self._pipes.give_back(pipe)
        return False

    def _write(self, pipe: Pipe | None, count: int) -> bool:
        try:
            if pipe:
                count = os.splice(pipe[0], self._sink.fd, count, flags=_FLAGS)
            else:
                # The bytes were only peeked at. Those that the sink does not take stay in the source.
                count = self._sink.sock.send(self._pipes.scratch[:count])
                self._source.sock.recv_into(self._pipes.scratch, count, socket.MSG_TRUNC)
        except BlockingIOError:
            self._sink.on_writable = self.run
            return False
        except OSError:
            # The sink may have answered before it stopped listening, so the other direction goes on.
            self._end(broken=False)
            return False
        self._source.received += count
        self._sink.sent += count
        self._held -= count
        if pipe and not self._held:
            self._pipes.give_back(pipe)
            self._pipe = None
        return True

    def _end(self, *, broken: bool) -> None:
        ended = self._ended
        self.stop()
        if ended:
            ended(broken)


async def join(client: Link, far: Stream, pipes: Pipes) -> None:
    if not isinstance(far, Link):
        async with asyncio.TaskGroup() as group:
            group.create_task(_copy(client, far))
            group.create_task(_copy(far, client))
        return
    done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    running = 2

    def ended(broken: bool) -> None:
        nonlocal running
        running -= 1
        if (broken or not running) and not done.done():
            done.set_result(None)

    flows = _Flow(client, far, pipes, ended), _Flow(far, client, pipes, ended)
    try:
        for flow in flows:
            flow.run()
        await done
    finally:
        for flow in flows:
            flow.stop()


async def _copy(source: Stream, sink: Stream) -> None:
    with suppress(OSError):
        while data := await source.receive():
            await sink.send(data)
    sink.end_sending()
