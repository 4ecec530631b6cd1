"""A child process of the supervisor, for runs without Docker."""

import asyncio
import contextlib
import os
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil

from stockade.errors import Unavailable
from stockade_supervisor.backends.ending import Ending, returned
from stockade_supervisor.backends.native.pipes import Pipes
from stockade_supervisor.backends.process import Channel, Span
from stockade_supervisor.backends.progress import mark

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
        self._command_id, self._pipes = command_id, Pipes()
        self.write, self.end_input = self._pipes.write, self._pipes.end_input
        source, stdout, stderr = self._pipes.theirs
        try:
            self._child = subprocess.Popen(
                argv,
                env=env,
                stdin=source if stdin else subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
                **options,
            )
        except OSError as error:
            self._pipes.close()
            raise Unavailable(f"Cannot start {argv[0]}: {error}") from error
        self._pipes.handed_over()

    async def pump(self, channel: Channel) -> Ending:
        # A thread of its own: in the loop's pool, a few long commands would hold up the kills that end them.
        waiter = ThreadPoolExecutor(1, "wait for a command")
        try:
            async with self._pipes.passed_on(channel):
                code = await asyncio.wrap_future(waiter.submit(self._child.wait))
                # As in a container, nothing outlives the command.
                await self.kill()
        finally:
            waiter.shutdown(wait=False)
        return returned(code)

    async def kill(self) -> None:
        await asyncio.to_thread(kill_marked, self._command_id, self._child.pid)

    def close(self) -> None:
        self._child.kill()
        self._child.poll()
        self._pipes.close()
