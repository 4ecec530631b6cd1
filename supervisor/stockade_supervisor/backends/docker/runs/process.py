"""A run's container. Its first process is a shim, or else Docker's init with the command."""

import asyncio
import contextlib
import dataclasses
import functools
from collections.abc import AsyncIterator, Sequence

from stockade.errors import Unavailable
from stockade.plan import Container, Mount
from stockade.plan.run import Workplace
from stockade_supervisor.backends.docker.engine import EngineRefused
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.unshimmed import pass_on
from stockade_supervisor.backends.docker.helpers.attached import Attached
from stockade_supervisor.backends.docker.helpers.handover import handed_over
from stockade_supervisor.backends.docker.helpers.launcher import Helpers
from stockade_supervisor.backends.docker.images.store import ImageStore
from stockade_supervisor.backends.ending import Ending, exited, failure
from stockade_supervisor.backends.process import START_SECONDS, Channel
from stockade_supervisor.backends.shim import script
from stockade_supervisor.backends.shim.shell import NoShell, Shim
from stockade_supervisor.workspaces.pins import Moved, Pins


class RunProcess:
    """A `Process` with a container to itself."""

    def __init__(self, attached: Attached, pins: Pins, *, shimmed: bool) -> None:
        self._attached, self.pins, self._shimmed = attached, pins, shimmed
        self.id = attached.id
        self.shim = Shim(attached.stream)
        self.write = attached.stream.write
        self.kill = attached.kill
        self.span = self.shim.span if shimmed else None

    async def pump(self, channel: Channel) -> Ending:
        if self._shimmed and (ending := await self.shim.pump(channel)):
            return ending
        warning = await pass_on(self._attached.stream, channel)
        code, out_of_memory, killed = await self._attached.exit()
        if killed:
            return failure("The run's container was stopped from outside, through Docker.")
        if self.span and self.span.began is None:
            return failure(f"The command could not be started. Raise its {'memory' if out_of_memory else 'PID'} limit.")
        if self._shimmed and not out_of_memory:
            return failure(f"The run's container ended unexpectedly ({code}).")
        return exited(code, memory_kills=out_of_memory).warned(warning)

    def end_input(self) -> None:
        self._attached.stream.end_input()

    def close(self) -> asyncio.Task[None]:
        """Returns the container's removal."""
        self.pins.release()
        return self._attached.close()


class RunContainers:
    """Starts them."""

    def __init__(self, engine: Engine, helpers: Helpers, images: ImageStore) -> None:
        self._engine, self._helpers, self._images = engine, helpers, images

    async def waiting(
        self, planned: Container, place: Workplace, argv: Sequence[str] = (), *, load_python: bool = False
    ) -> RunProcess:
        """A container whose shim has answered. `argv` is a command too long to be sent to it later."""
        # The shim is PID 1 itself: no signal from inside can then end it, and it reaps orphans as it waits.
        entrypoint, env = (*script.ARGV, *argv), {**planned.env, **script.ENV}
        try:
            process = await self._start(dataclasses.replace(planned, entrypoint=entrypoint, env=env), place)
        except EngineRefused as error:
            if script.ARGV[0] in error.detail:
                raise NoShell(error.detail) from error
            raise
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(process.close)
            if not await process.shim.answers(START_SECONDS, load_python=load_python):
                raise Unavailable(f"The run's container did not start: {process.shim.complaint or 'no answer'}")
            process.pins.confirm()
            on_failure.pop_all()
        return process

    async def running(self, planned: Container, place: Workplace, argv: Sequence[str]) -> RunProcess:
        """For an image without a shell, where nothing can hold the command back until its mounts are confirmed."""
        process = await self._start(dataclasses.replace(planned, entrypoint=tuple(argv), init=True), place)
        try:
            process.pins.confirm()
        except Moved as error:
            process.close()
            # Not a Moved: that is tried again, and the command must not run twice.
            raise Unavailable(f"The command had begun, and was killed. {error}") from error
        return process

    async def _start(self, planned: Container, place: Workplace) -> RunProcess:
        pins, named = Pins(place), dataclasses.replace(planned, name=self._helpers.new_name("run"))
        try:
            return RunProcess(
                await self._helpers.launch(named, functools.partial(self._filled, planned)),
                pins,
                shimmed=not planned.init,
            )
        except BaseException:
            pins.release()
            raise

    @contextlib.asynccontextmanager
    async def _filled(self, planned: Container, ref: str) -> AsyncIterator[None]:
        """The folders in memory that start with the image's files."""
        paths = [mount.target for mount in planned.mounts if mount.made_with]
        if not (paths and (seen := await self._engine.containers.inspect(ref))):
            yield
            return
        mounts = [Mount(seen.volumes[path], path, read_only=False, kind="volume") for path in paths]
        async with handed_over(self._helpers, await self._images.gate(), planned.image, planned.user, (), mounts):
            yield
