"""A container that lives for one connection: a run, one that waits in the pool, or a helper."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import NamedTuple

from stockade.errors import Unavailable
from stockade_supervisor.backends.docker.engine import Stream
from stockade_supervisor.backends.docker.engine.adapter import Engine

_EXIT_SECONDS = 10


class Exit(NamedTuple):
    """How an attached container ended."""

    code: int
    out_of_memory: bool
    killed: bool
    """Somebody sent it a signal through Docker."""


class Attached:
    """A started container, with its stdio. `Helpers.launch` makes one."""

    def __init__(
        self, engine: Engine, ref: str, stream: Stream, born: float, remove: Callable[[Stream], asyncio.Task[None]]
    ) -> None:
        self._engine, self._born, self._remove = engine, born, remove
        self.id, self.stream = ref, stream

    async def kill(self) -> None:
        await self._engine.containers.signal(self.id, "KILL")

    async def exit(self) -> Exit:
        """How it ended. Docker removes the container at once, so only its events can tell."""
        before = set()
        changes = self._engine.changes(self._born, time.time() + _EXIT_SECONDS, ("oom", "kill", "die"), self.id)
        async with contextlib.aclosing(changes):
            async for change in changes:
                if change.action == "die":
                    return Exit(int(change.attributes["exitCode"]), "oom" in before, "kill" in before)
                before.add(change.action)
        raise Unavailable("Docker dropped the connection to the container, and did not say how it ended.")

    def close(self) -> asyncio.Task[None]:
        """Returns the removal, which goes on by itself."""
        return self._remove(self.stream)
