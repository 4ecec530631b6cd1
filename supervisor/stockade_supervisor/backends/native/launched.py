"""The supervisor's side of one first process that the launcher has made."""

import asyncio
import contextlib
import errno
import json
import marshal
import socket
from typing import Any

from stockade.errors import Unavailable
from stockade_supervisor.backends.ending import KILLED, Ending, exited, failure, returned, timed_out
from stockade_supervisor.backends.native.launch.orders import (
    BEGUN,
    EXITED,
    FAILED,
    GONE,
    OVERDUE,
    READY,
    SIZE_BYTES,
    Command,
)
from stockade_supervisor.backends.native.pipes import Pipes
from stockade_supervisor.backends.process import START_SECONDS, Channel, Span

_Report = list[Any]
_HEAD_START_SECONDS = 0.002


class Launched:
    """A `Waiting` until it is sent its command, and then a `Process`."""

    def __init__(self, name: str, link: socket.socket, pipes: Pipes) -> None:
        self.id, self.shim = name, self
        self.span: Span | None = Span()
        self.write, self.end_input = pipes.write, pipes.end_input
        self._link, self._pipes, self._loop = link, pipes, asyncio.get_running_loop()
        self._unread, self._timeout = b"", 0.0
        self._ready: asyncio.Future[_Report] = self._loop.create_future()
        self._ended: asyncio.Future[_Report] = self._loop.create_future()
        self.gone: asyncio.Future[None] = self._loop.create_future()
        """Done when no process and no cgroup is left of it."""
        self.held = contextlib.ExitStack()
        """What is released when it is closed."""
        link.setblocking(False)
        self._loop.add_reader(link, self._hear)

    async def until_ready(self) -> None:
        """Raises Unavailable, with the part that could not be set up."""
        await asyncio.wait([self._ready], timeout=START_SECONDS)
        match self._ready.result() if self._ready.done() else None:
            case None:
                raise Unavailable(f"The run had not started after {START_SECONDS:g} s. Raise its CPU limit.")
            case [word, *_] as report if word != READY:
                raise Unavailable(_why_not_begun(report))

    async def answers(self, seconds: float) -> bool:
        return not self._ended.done()

    async def send(self, command: Command) -> None:
        self._timeout = command.timeout
        order = marshal.dumps(tuple(command))
        # If it has died meanwhile, `pump` says so.
        with contextlib.suppress(OSError):
            await self._loop.sock_sendall(self._link, len(order).to_bytes(SIZE_BYTES) + order)

    async def pump(self, channel: Channel) -> Ending:
        async with self._pipes.passed_on(channel):
            await asyncio.wait([self._ended])
        word, *facts = report = self._ended.result()
        if not (self.span and self.span.began):
            return failure(_why_not_begun(report))
        if word == OVERDUE:
            return timed_out(self._timeout)
        if word == EXITED:
            code, kills = facts
            return returned(code, kills > 0)
        if word == GONE and facts[1]:
            return exited(KILLED, memory_kills=True)
        return failure("The run's first process was ended from outside.")

    async def kill(self) -> None:
        self._hang_up()
        await asyncio.wait([self.gone])

    def close(self) -> asyncio.Future[None]:
        """End it, without waiting."""
        if self._ended.done():
            # Nothing of the command runs, so its result goes out first.
            self._loop.call_later(_HEAD_START_SECONDS, self._release)
        else:
            self._release()
        return self.gone

    def _release(self) -> None:
        self._hang_up()
        self._pipes.close()
        self.held.close()

    def _hang_up(self) -> None:
        with contextlib.suppress(OSError):
            self._link.shutdown(socket.SHUT_WR)

    def _hear(self) -> None:
        try:
            data = self._link.recv(1 << 16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        *lines, self._unread = (self._unread + data).split(b"\n")
        for report in map(json.loads, lines) if data else [[GONE, -1, 0]]:
            self._take(report)
        if not data:
            self._loop.remove_reader(self._link)
            self._link.close()
            self.gone.set_result(None)

    def _take(self, report: _Report) -> None:
        assert self.span
        if not self._ready.done():
            self._ready.set_result(report)
        if report[0] == BEGUN:
            self.span.began = self._loop.time()
        elif report[0] != READY and not self._ended.done():
            self.span.over = True
            self._ended.set_result(report)


def _why_not_begun(report: _Report) -> str:
    word, number, detail = report
    if word == FAILED and number in (errno.EAGAIN, errno.ENOMEM):
        return "No process could be made for the command. Is its PID or memory limit reached?"
    if word == FAILED:
        return f"The run could not be set up ({detail})."
    return "The command could not be started. " + ("Raise its memory limit." if detail else "Its launcher has ended.")
