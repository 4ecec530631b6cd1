"""A run's container. Its first process is a shim, or else Docker's init with the command."""

import asyncio
import contextlib
import dataclasses
import functools
import time
from collections.abc import AsyncIterator, Sequence
from typing import Self

from stockade.errors import Unavailable
from stockade.plan import Container, Mount
from stockade.plan.run import Workplace
from stockade_supervisor.backends.docker.engine import EngineRefused
from stockade_supervisor.backends.docker.engine.unshimmed import pass_on
from stockade_supervisor.backends.docker.helpers.attached import Attached
from stockade_supervisor.backends.docker.helpers.handover import handed_over
from stockade_supervisor.backends.ending import Ending, exited, failure
from stockade_supervisor.backends.process import START_SECONDS, Channel, Span
from stockade_supervisor.backends.shim import script
from stockade_supervisor.backends.shim.shell import NoShell, Shim
from stockade_supervisor.services import Services
from stockade_supervisor.workspaces.pins import Moved, Pins


@contextlib.asynccontextmanager
async def _filled(services: Services, planned: Container, ref: str) -> AsyncIterator[None]:
    """The folders in memory that start with the image's files."""
    paths = [mount.target for mount in planned.mounts if mount.made_with]
    if not (paths and (seen := await services.engine.containers.inspect(ref))):
        yield
        return
    mounts = [Mount(seen.volumes[path], path, read_only=False, kind="volume") for path in paths]
    async with handed_over(services, await services.library.gate(), planned.image, planned.user, (), mounts):
        yield


class RunProcess:
    def __init__(self, attached: Attached, pins: Pins, *, shimmed: bool) -> None:
        self._attached, self._pins, self._shimmed = attached, pins, shimmed
        self.id = attached.id
        self.shim = Shim(attached.stream)
        self.write = attached.stream.write
        self.kill = attached.kill
        self.span = self.shim.span if shimmed else Span(time.monotonic())

    @classmethod
    async def waiting(
        cls,
        services: Services,
        planned: Container,
        place: Workplace,
        argv: Sequence[str] = (),
        *,
        load_python: bool = False,
    ) -> Self:
        """A container whose shim has answered. `argv` is a command too long to be sent to it later."""
        # The shim is PID 1 itself: no signal from inside can then end it, and it reaps orphans as it waits.
        entrypoint, env = (*script.ARGV, *argv), {**planned.env, **script.ENV}
        try:
            process = await cls._start(services, dataclasses.replace(planned, entrypoint=entrypoint, env=env), place)
        except EngineRefused as error:
            if script.ARGV[0] in error.detail:
                raise NoShell(error.detail) from error
            raise
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(process.close)
            if not await process.shim.answers(START_SECONDS, load_python=load_python):
                raise Unavailable(f"The run's container did not start: {process.shim.complaint or 'no answer'}")
            process._pins.confirm()
            on_failure.pop_all()
        return process

    @classmethod
    async def running(cls, services: Services, planned: Container, place: Workplace, argv: Sequence[str]) -> Self:
        """For an image without a shell, where nothing can hold the command back until its mounts are confirmed."""
        process = await cls._start(services, dataclasses.replace(planned, entrypoint=tuple(argv), init=True), place)
        try:
            process._pins.confirm()
        except Moved as error:
            process.close()
            # Not a Moved: that is tried again, and the command must not run twice.
            raise Unavailable(f"The command had begun, and was killed. {error}") from error
        return process

    @classmethod
    async def _start(cls, services: Services, planned: Container, place: Workplace) -> Self:
        pins, named = Pins(place), dataclasses.replace(planned, name=services.transient_name("run"))
        try:
            return cls(
                await Attached.launch(services, named, functools.partial(_filled, services, planned)),
                pins,
                shimmed=not planned.init,
            )
        except BaseException:
            pins.release()
            raise

    async def pump(self, channel: Channel) -> Ending:
        if self._shimmed and (ending := await self.shim.pump(channel)):
            return ending
        warning = await pass_on(self._attached.stream, channel)
        code, out_of_memory, killed = await self._attached.exit()
        if killed:
            return failure("The run's container was stopped from outside, through Docker.")
        if self.span.began is None:
            return failure(f"The command could not be started. Raise its {'memory' if out_of_memory else 'PID'} limit.")
        if self._shimmed and not out_of_memory:
            return failure(f"The run's container ended unexpectedly ({code}).")
        return exited(code, memory_kills=out_of_memory).warned(warning)

    def end_input(self) -> None:
        self._attached.stream.end_input()

    def close(self) -> asyncio.Task[None]:
        """Returns the container's removal."""
        self._pins.release()
        return self._attached.close()
