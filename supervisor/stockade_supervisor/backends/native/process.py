"""A child process of the supervisor, for runs without Docker."""

import asyncio
import contextlib
import os
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil

from stockade.client.wire import Frame
from stockade.errors import Unavailable
from stockade_supervisor.backends.ending import Ending, exited
from stockade_supervisor.backends.process import Channel, Span
from stockade_supervisor.backends.progress import mark
from stockade_supervisor.tasks import cancel

_CHUNK = 1 << 16
_LARGEST_PIPE = 1 << 20
_KILL_ROUNDS = 100


def kill_marked(command_id: str, session: int | None = None) -> None:
    """End a command's whole tree: what has left its session or lost its parent still bears its mark."""
    wanted = mark(command_id) << 10
    for _ in range(_KILL_ROUNDS):
        found = False
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):
                belongs = os.getsid(process.pid) == session or process.rlimit(psutil.RLIMIT_RSS)[1] == wanted
                if belongs and process.status() != psutil.STATUS_ZOMBIE:
                    process.kill()
                    found = True
        if not found:
            return


class LocalProcess:
    """A `Process` in a session of its own."""

    span: Span | None = None

    def __init__(
        self, command_id: str, argv: Sequence[str], env: Mapping[str, str], *, stdin: bool, **options: Any
    ) -> None:
        self._command_id = command_id
        pipe = subprocess.PIPE
        try:
            self._child = subprocess.Popen(
                argv,
                env=env,
                stdin=pipe if stdin else subprocess.DEVNULL,
                stdout=pipe,
                stderr=pipe,
                start_new_session=True,
                **options,
            )
        except OSError as error:
            raise Unavailable(f"Cannot start {argv[0]}: {error}") from error
        self._pipes = [pipe for pipe in (self._child.stdout, self._child.stderr, self._child.stdin) if pipe]
        for each in self._pipes:
            os.set_blocking(each.fileno(), False)

    async def pump(self, channel: Channel) -> Ending:
        sources = list(zip((Frame.STDOUT, Frame.STDERR), self._pipes, strict=False))
        copies = [asyncio.create_task(_copy(pipe.fileno(), source, channel)) for source, pipe in sources]
        # A thread of its own: in the loop's pool, a few long commands would hold up the kills that end them.
        waiter = ThreadPoolExecutor(1, "wait for a command")
        try:
            code = await asyncio.wrap_future(waiter.submit(self._child.wait))
            # As in a container, nothing outlives the command.
            await self.kill()
        finally:
            waiter.shutdown(wait=False)
            await cancel(*copies)
        for source, pipe in sources:
            with contextlib.suppress(BlockingIOError):
                await channel.output(source, os.read(pipe.fileno(), _LARGEST_PIPE))
        return exited(128 - code if code < 0 else code, signalled=code < 0)

    async def write(self, data: bytes) -> bool:
        descriptor = self._pipes[2].fileno()
        while data:
            try:
                data = data[os.write(descriptor, data) :]
            except BlockingIOError:
                await _ready(descriptor, writing=True)
            except OSError:
                return False
        return True

    def end_input(self) -> None:
        self._pipes[2].close()

    async def kill(self) -> None:
        await asyncio.to_thread(kill_marked, self._command_id, self._child.pid)

    def close(self) -> None:
        self._child.kill()
        self._child.poll()
        for pipe in self._pipes:
            pipe.close()


async def _copy(descriptor: int, source: Frame, channel: Channel) -> None:
    while True:
        await _ready(descriptor)
        with contextlib.suppress(BlockingIOError):
            if not (data := os.read(descriptor, _CHUNK)):
                return
            await channel.output(source, data)


async def _ready(descriptor: int, *, writing: bool = False) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    (loop.add_writer if writing else loop.add_reader)(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        (loop.remove_writer if writing else loop.remove_reader)(descriptor)
