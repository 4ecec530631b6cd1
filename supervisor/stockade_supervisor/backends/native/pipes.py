"""The supervisor's ends of a local command's three streams."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator

from stockade.client.wire import Frame
from stockade_supervisor.backends.process import Channel
from stockade_supervisor.tasks import cancel

_CHUNK = 1 << 16
_LARGEST_PIPE = 1 << 20


class Pipes:
    """`theirs` are the command's stdin, stdout and stderr, until `handed_over`."""

    def __init__(self) -> None:
        (stdin, feed), (out, stdout), (err, stderr) = os.pipe(), os.pipe(), os.pipe()
        self.theirs = [stdin, stdout, stderr]
        self._input, self._outputs = [feed], {Frame.STDOUT: out, Frame.STDERR: err}
        for ours in (feed, out, err):
            os.set_blocking(ours, False)

    def handed_over(self) -> None:
        _close(self.theirs)

    @contextlib.asynccontextmanager
    async def passed_on(self, channel: Channel) -> AsyncIterator[None]:
        """Leave this when the command has ended. What it has left in the pipes is then passed on too."""
        over = False

        async def copy(source: Frame, pipe: int) -> None:
            while not over:
                idle.add(task := asyncio.current_task())
                await ready(pipe)
                idle.remove(task)
                with contextlib.suppress(BlockingIOError):
                    if not (data := os.read(pipe, _CHUNK)):
                        return
                    await channel.output(source, data)

        idle: set[asyncio.Task[None] | None] = set()
        copies = [asyncio.create_task(copy(*each), name="output") for each in self._outputs.items()]
        try:
            yield
            over = True
            # One that waits for a slow reader holds output, and must not be cancelled.
            await asyncio.gather(*(task for task in copies if task not in idle))
        finally:
            await cancel(*copies)
        for source, pipe in self._outputs.items():
            with contextlib.suppress(BlockingIOError):
                await channel.output(source, os.read(pipe, _LARGEST_PIPE))

    async def write(self, data: bytes) -> bool:
        """To stdin. False when that is closed."""
        while data and self._input:
            try:
                data = data[os.write(self._input[0], data) :]
            except BlockingIOError:
                await ready(self._input[0], writing=True)
            except OSError:
                return False
        return not data

    def end_input(self) -> None:
        _close(self._input)

    def close(self) -> None:
        _close([*self.theirs, *self._input, *self._outputs.values()])
        self.theirs, self._input, self._outputs = [], [], {}


def _close(files: list[int]) -> None:
    while files:
        os.close(files.pop())


async def ready(descriptor: int, *, writing: bool = False) -> None:
    loop, event = asyncio.get_running_loop(), asyncio.Event()
    (loop.add_writer if writing else loop.add_reader)(descriptor, event.set)
    try:
        await event.wait()
    finally:
        (loop.remove_writer if writing else loop.remove_reader)(descriptor)
