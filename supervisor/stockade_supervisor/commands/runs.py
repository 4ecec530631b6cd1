"""Runs one command in a container that is never used again."""

import dataclasses
from collections.abc import Sequence

from stockade.errors import EngineUnavailable, Refused, Unavailable
from stockade.outcomes import Isolation
from stockade.plan import Container, Image, Network
from stockade.plan.run import Workplace, plan_run
from stockade.run_spec import RunSpec
from stockade_supervisor import capacity
from stockade_supervisor.attached import Attached
from stockade_supervisor.commands import shim, workplace
from stockade_supervisor.commands.fallback import fall_back
from stockade_supervisor.commands.pool import Pool
from stockade_supervisor.commands.process import Channel, Ending, Progress, exited, failure, supervise
from stockade_supervisor.commands.run_gate import run_gate
from stockade_supervisor.engine import EngineRefused
from stockade_supervisor.services import Services

_ATTEMPTS = 3


class _NoShell(Unavailable):
    """The image has no /bin/sh that can be a shim."""


class _Moved(Unavailable):
    """A mounted path changed while the container started."""


class RunProcess:
    """A run's container. Its first process is a shim, or else Docker's init with the command."""

    def __init__(self, attached: Attached, *, shimmed: bool) -> None:
        self._attached = attached
        self._shimmed = shimmed
        self.id = attached.id
        self.shim = shim.Shim(attached.stream)
        self.write = attached.stream.write
        self.end_input = attached.stream.end_input
        self.kill = attached.kill
        self.close = attached.close

    async def pump(self, channel: Channel) -> Ending:
        if self._shimmed and (ending := await self.shim.pump(channel)):
            return ending
        while piece := await self._attached.stream.read():
            await channel.output(*piece)
        code, out_of_memory, killed = await self._attached.exit()
        if killed:
            return failure("The run's container was stopped from outside, through Docker.")
        if self._shimmed and not out_of_memory:
            return failure(f"The run's container ended unexpectedly ({code}). Is its PID limit too low?")
        return exited(code, out_of_memory)


class Runs:
    def __init__(self, services: Services) -> None:
        self._services = services
        config = services.config.pool
        self.pool: Pool[RunProcess] = Pool(services.tasks, size=config.size, total=config.total, idle=config.idle)
        self._without_shell: set[str] = set()

    async def execute(self, spec: RunSpec, channel: Channel, progress: Progress) -> Ending:
        services = self._services
        try:
            image = await services.library.agent(spec.image, channel.notice)
            host = await services.engine.host()
        except EngineUnavailable as error:
            # Only here, where the command has certainly not begun.
            return await fall_back(services, spec, channel, progress, str(error))
        capacity.check_host(host, spec.memory, spec.cpus)
        if spec.runtime:
            progress.isolation = Isolation.GVISOR
            if spec.runtime not in host.runtimes:
                raise Refused(
                    "This engine has no runsc runtime. Install gVisor, and register it in daemon.json with "
                    'runtimeArgs ["--network=none"].'
                )
        if not (spec.allow or spec.private):
            return await self._run(spec, image, None, channel, progress)
        async with run_gate(services, spec, progress.id) as inner:
            return await self._run(spec, image, inner, channel, progress)

    async def _run(
        self, spec: RunSpec, image: Image, inner: Network | None, channel: Channel, progress: Progress
    ) -> Ending:
        for _ in range(_ATTEMPTS):
            try:
                process = await self._begin(spec, image, inner, channel, progress)
            except _NoShell:
                self._without_shell.add(image.id)
            except _Moved:
                continue
            else:
                try:
                    return await supervise(process, channel, spec.timeout, stdin=spec.stdin)
                finally:
                    process.close()
        raise Unavailable("A protected path in the workspace kept changing while the container started. Try again.")

    async def _begin(
        self, spec: RunSpec, image: Image, inner: Network | None, channel: Channel, progress: Progress
    ) -> RunProcess:
        services, homes = self._services, channel.actor.homes
        place, _ = workplace.survey(services, spec, homes)
        identity = str(workplace.identity_folder(services, place.uid, place.gid))
        planned = plan_run(spec, services.home_id, image, place, identity, inner)
        if (await services.engine.host()).rootless and spec.workspace:
            # A rootless engine shows its user's files as root's.
            planned = dataclasses.replace(planned, user="0:0")
        progress.pool = "miss"

        async def launch(planned: Container, argv: Sequence[str] = ()) -> RunProcess:
            before = workplace.stamps(place)
            if workplace.survey(services, spec, homes)[0] != place:
                raise _Moved("The workspace has changed.")
            return await self._launch(planned, place, before, argv, shimmed=image.id not in self._without_shell)

        if image.id in self._without_shell or not shim.fits_line(spec.argv, spec.env):
            process = await launch(dataclasses.replace(planned, env={**planned.env, **spec.env}), spec.argv)
            line = shim.run_line(None, {}, stdin=spec.stdin)
        else:
            if inner:
                process = await launch(planned)
            else:
                process, hit = await self.pool.take(_kind(spec), (planned, place), lambda: launch(planned))
                progress.pool = "hit" if hit else "miss"
            line = shim.run_line(spec.argv, spec.env, stdin=spec.stdin)
        if image.id not in self._without_shell:
            await process.shim.send(line)
        elif not spec.stdin:
            process.end_input()
        return process

    async def _launch(
        self, planned: Container, place: Workplace, before: object, argv: Sequence[str], *, shimmed: bool
    ) -> RunProcess:
        # The shim is PID 1 itself: no signal from inside can then end it, and it reaps orphans as it waits.
        entrypoint = (*shim.ARGV, *argv) if shimmed else tuple(argv)
        name = self._services.transient_name("run")
        planned = dataclasses.replace(planned, name=name, entrypoint=entrypoint, init=not shimmed)
        try:
            process = RunProcess(await Attached.launch(self._services, planned), shimmed=shimmed)
        except EngineRefused as error:
            if shimmed and shim.ARGV[0] in error.detail:
                raise _NoShell(error.detail) from error
            raise
        try:
            if shimmed and not await process.shim.answers(shim.START_SECONDS):
                raise Unavailable(f"The run's container did not start: {process.shim.complaint or 'no answer'}")
            if workplace.stamps(place) != before:
                raise _Moved("The workspace has changed.")
        except BaseException:
            process.close()
            raise
        return process


def _kind(spec: RunSpec) -> tuple[object, ...]:
    """What the caller asked for that is fixed when a container is created."""
    limits = (spec.memory, spec.cpus, spec.pids)
    return (spec.image, spec.runtime, limits, spec.workspace, spec.read_only, spec.unprotect, spec.mounts)
