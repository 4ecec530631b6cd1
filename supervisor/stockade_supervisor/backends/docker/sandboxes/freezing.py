"""Pauses agents. Their gates run on."""

import contextlib
from collections.abc import AsyncIterator

from stockade.errors import Conflict
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.execs.execs import DockerExecs
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.records.record import Record


class DockerFreezer:
    """The `Freezer` of a Docker engine."""

    def __init__(self, engine: Engine, execs: DockerExecs) -> None:
        self._containers, self._execs = engine.containers, execs

    async def freeze(self, record: Record) -> None:
        async with self._execs.held_back(record.name):
            if not await self._containers.pause(str(Placed.of(record).agent_id)):
                raise Conflict(f"The agent of {record.name} is not running. See `stockade inspect {record.name}`.")

    async def thaw(self, record: Record) -> None:
        await self._containers.unpause(str(Placed.of(record).agent_id))

    @contextlib.asynccontextmanager
    async def held_still(self, record: Record) -> AsyncIterator[None]:
        """Nothing of the agent runs within this. A command that is about to begin waits."""
        async with self._execs.held_back(record.name):
            try:
                await self._containers.pause(str(Placed.of(record).agent_id))
                yield
            finally:
                if not record.paused:
                    await self.thaw(record)
