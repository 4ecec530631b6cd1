"""Makes the containers that live for one job: runs, spares in the pool, and the supervisor's own helpers."""

import asyncio
import contextlib
import dataclasses
import os
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from stockade.client.wire import Frame
from stockade.errors import Unavailable
from stockade.plan import HOME_LABEL, ROLE_LABEL, Container, profile
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.stream import Stream
from stockade_supervisor.backends.docker.helpers.attached import Attached
from stockade_supervisor.tasks import Tasks

PYTHON = ("/usr/bin/python3", "-I", "-S", "-c")
_OUTPUT_BYTES = 1 << 20
_HEAD_START_SECONDS = 0.005


class Helpers:
    """It knows which of them are in use, and so are no strays."""

    def __init__(self, engine: Engine, tasks: Tasks, home_id: str) -> None:
        self._engine, self._tasks, self._home_id = engine, tasks, home_id
        self.in_use: set[str] = set()

    def new_name(self, role: str) -> str:
        return f"stockade-{self._home_id}-{role}-{os.urandom(6).hex()}"

    def plan(self, image: str, argv: Sequence[str] = ("/never-started",), **changes: Any) -> Container:
        """A helper: the agent's user, with no network and no mounts, unless `changes` say otherwise."""
        planned = Container(
            name=self.new_name("helper"),
            image=image,
            user=f"{profile.AGENT_UID}:{profile.AGENT_UID}",
            memory=128 << 20,
            cpus=1,
            pids=64,
            labels={HOME_LABEL: self._home_id, ROLE_LABEL: "helper"},
            entrypoint=tuple(argv),
            keeps_logs=False,
        )
        return dataclasses.replace(planned, **changes)

    async def launch(
        self,
        planned: Container,
        starting: Callable[[str], AbstractAsyncContextManager[object]] = contextlib.nullcontext,
    ) -> Attached:
        """It is started within `starting`, which is given its id."""
        containers, born, stream = self._engine.containers, time.time(), None

        def remove(stream: Stream | None) -> asyncio.Task[None]:
            return self._tasks.spawn(self._close(planned.name, stream), f"remove {planned.name}")

        self.in_use.add(planned.name)
        try:
            ref = await containers.create(planned, attached=True)
            stream = await containers.attach(ref)
            async with starting(ref):
                await containers.start(ref)
        except BaseException:
            remove(stream)
            raise
        return Attached(self._engine, ref, stream, born, remove)

    @contextlib.asynccontextmanager
    async def attached(self, planned: Container) -> AsyncIterator[Attached]:
        """Like `launch`, but it is gone afterwards: Docker refuses to remove a volume while that is mounted."""
        attached = await self.launch(planned)
        try:
            yield attached
        finally:
            attached.close()
            await self._engine.containers.remove(attached.id)

    @contextlib.asynccontextmanager
    async def unstarted(self, image: str, **changes: Any) -> AsyncIterator[str]:
        """The id of a helper that never runs, through which Docker reads or copies files."""
        planned = self.plan(image, **changes)
        self.in_use.add(planned.name)
        try:
            yield await self._engine.containers.create(planned)
        finally:
            await self._remove(planned.name)

    async def run(self, planned: Container, seconds: float) -> str:
        """Return what it printed on stdout. It must print something: silence counts as failure."""
        output = {Frame.STDOUT: bytearray(), Frame.STDERR: bytearray()}
        attached = await self.launch(planned)
        try:
            async with asyncio.timeout(seconds):
                while piece := await attached.stream.read():
                    if len(output[piece[0]]) < _OUTPUT_BYTES:
                        output[piece[0]] += piece[1]
        except TimeoutError:
            raise Unavailable(f"A helper container did not finish within {seconds:g} s.") from None
        finally:
            attached.close()
        if not output[Frame.STDOUT]:
            last = output[Frame.STDERR].decode(errors="replace").strip().rpartition("\n")[2]
            raise Unavailable(f"A helper container failed: {last or 'it printed nothing'}")
        return output[Frame.STDOUT].decode(errors="replace")

    async def _close(self, name: str, stream: Stream | None) -> None:
        try:
            # Docker's teardown takes both cores of a small host, so a result goes out first.
            await asyncio.sleep(_HEAD_START_SECONDS)
        finally:
            if stream:
                stream.close()
        await self._remove(name)

    async def _remove(self, name: str) -> None:
        try:
            await self._engine.containers.remove(name)
        finally:
            # If that failed, the container is now a stray, and the next sweep tries again.
            self.in_use.discard(name)
