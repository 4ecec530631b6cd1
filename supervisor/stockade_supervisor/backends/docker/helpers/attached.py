"""A container that lives for one connection: a run, one that waits in the pool, or a helper."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import NamedTuple, Self

from stockade.errors import Unavailable
from stockade.plan import Container
from stockade_supervisor.backends.docker.engine import Stream
from stockade_supervisor.services import Services

_EXIT_SECONDS = 10
_HEAD_START_SECONDS = 0.005


class Exit(NamedTuple):
    code: int
    out_of_memory: bool
    killed: bool
    """Somebody sent it a signal through Docker."""


class Attached:
    def __init__(self, services: Services, name: str, ref: str, stream: Stream, born: float) -> None:
        self._services = services
        self._born = born
        self.name = name
        self.id = ref
        self.stream = stream

    @classmethod
    async def launch(
        cls,
        services: Services,
        planned: Container,
        starting: Callable[[str], contextlib.AbstractAsyncContextManager[object]] = contextlib.nullcontext,
    ) -> Self:
        """It is started within `starting`, which is given its id."""
        containers = services.engine.containers
        born, stream = time.time(), None
        services.transients.add(planned.name)
        try:
            ref = await containers.create(planned, attached=True)
            stream = await containers.attach(ref)
            async with starting(ref):
                await containers.start(ref)
        except BaseException:
            if stream:
                stream.close()
            services.tasks.spawn(remove_transient(services, planned.name), f"remove {planned.name}")
            raise
        return cls(services, planned.name, ref, stream, born)

    async def kill(self) -> None:
        await self._services.engine.containers.signal(self.id, "KILL")

    async def exit(self) -> Exit:
        """How it ended. Docker removes the container at once, so only its events can tell."""
        before = set()
        changes = self._services.engine.changes(
            self._born, time.time() + _EXIT_SECONDS, ("oom", "kill", "die"), self.id
        )
        async with contextlib.aclosing(changes):
            async for change in changes:
                if change.action == "die":
                    return Exit(int(change.attributes["exitCode"]), "oom" in before, "kill" in before)
                before.add(change.action)
        raise Unavailable("Docker dropped the connection to the container, and did not say how it ended.")

    def close(self) -> asyncio.Task[None]:
        """Returns the removal, which goes on by itself."""
        return self._services.tasks.spawn(self._close(), f"remove {self.name}")

    async def _close(self) -> None:
        try:
            # Docker's teardown takes both cores of a small host, so the result goes out first.
            await asyncio.sleep(_HEAD_START_SECONDS)
        finally:
            self.stream.close()
        await remove_transient(self._services, self.name)


async def remove_transient(services: Services, name: str) -> None:
    try:
        await services.engine.containers.remove(name)
    finally:
        # If that failed, the container is now a stray, and the next sweep tries again.
        services.transients.discard(name)
