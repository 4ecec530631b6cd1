"""Runs one command in a container that is never used again."""

import dataclasses
import functools
import hashlib
import time
from collections.abc import Mapping

from stockade.errors import EngineUnavailable, Refused
from stockade.plan import Container, Image, Network
from stockade.plan.run import Workplace, plan_run
from stockade.spec.run import RunSpec
from stockade_supervisor import capacity
from stockade_supervisor.backends.docker.images.contents import with_contents
from stockade_supervisor.backends.docker.runs.gate import run_gate
from stockade_supervisor.backends.docker.runs.process import RunProcess
from stockade_supervisor.backends.ending import Ending
from stockade_supervisor.backends.native.runners import fall_back
from stockade_supervisor.backends.process import Channel, supervise, unless_cancelled
from stockade_supervisor.backends.progress import Progress
from stockade_supervisor.backends.shim import script
from stockade_supervisor.backends.shim.pool import Pool
from stockade_supervisor.backends.shim.shell import NoShell
from stockade_supervisor.files import write_missing
from stockade_supervisor.sandboxes.claims import RUN_PREFIX
from stockade_supervisor.services import Services
from stockade_supervisor.workspaces import survey
from stockade_supervisor.workspaces.pins import Moved

_ATTEMPTS = 4
# The guard takes up to two PIDs, which a tighter limit cannot spare.
_PIDS_FOR_GUARD = 16
_MEMORY_FOR_PYTHON = 64 << 20


class Runs:
    def __init__(self, services: Services) -> None:
        self._services = services
        config = services.config.pool
        self.pool: Pool[RunProcess] = Pool(services.tasks, size=config.size, total=config.total, idle=config.idle)
        self._without_shell: set[str] = set()

    async def check_host(self, spec: RunSpec) -> None:
        """Raises Refused for a run that the engine could never take."""
        host = await self._services.engine.host()
        capacity.check_host(host, spec.memory, spec.cpus)
        if spec.runtime and spec.runtime not in host.runtimes:
            raise Refused(
                "This engine has no runsc runtime. Install gVisor, and register it in daemon.json with "
                'runtimeArgs ["--network=none"].'
            )

    async def execute(self, spec: RunSpec, place: Workplace, channel: Channel, progress: Progress) -> Ending:
        services = self._services
        try:
            image = await with_contents(services, await services.library.agent(spec.image, channel.notice))
            await self.check_host(spec)
        except EngineUnavailable as error:
            # Only here, where the command has certainly not begun.
            progress.began = time.monotonic()
            return await fall_back(services, spec, channel, progress, str(error))
        if not (spec.allow or spec.private):
            return await self._run(spec, place, image, None, channel, progress)
        async with run_gate(services, spec, progress.id) as inner:
            return await self._run(spec, place, image, inner, channel, progress)

    async def _run(
        self, spec: RunSpec, place: Workplace, image: Image, inner: Network | None, channel: Channel, progress: Progress
    ) -> Ending:
        for _attempt in range(_ATTEMPTS):
            planned = await self._plan(spec, place, image, inner, channel, progress)
            try:
                process = await self._begin(spec, place, planned, channel, progress)
            except NoShell:
                self._without_shell.add(image.id)
            except Moved:
                place, _ = await survey.survey(self._services, spec, channel.actor.homes)
            else:
                progress.began = time.monotonic()
                try:
                    return await supervise(process, channel, spec.timeout, stdin=spec.stdin, span=process.span)
                finally:
                    progress.removal = process.close()
        raise Moved

    async def _plan(
        self, spec: RunSpec, place: Workplace, image: Image, inner: Network | None, channel: Channel, progress: Progress
    ) -> Container:
        services = self._services

        def store(texts: Mapping[str, str]) -> str:
            # Those that name a gate go with that gate's folder.
            parent = (
                services.gates_folder / f"{RUN_PREFIX}{progress.id}" if inner else services.home.path / "identities"
            )
            write_missing(folder := parent / hashlib.sha256(repr(texts).encode()).hexdigest()[:16], texts)
            return str(folder)

        if spec.workspace and (await services.engine.host()).rootless:
            # A rootless engine shows its user's files as root's.
            place = dataclasses.replace(place, uid=0, gid=0)
        planned, notices = plan_run(spec, services.home_id, image, place, store, inner)
        for notice in notices:
            if notice not in progress.warnings:
                progress.warnings.append(notice)
                channel.notice(notice)
        return planned

    async def _begin(
        self, spec: RunSpec, place: Workplace, planned: Container, channel: Channel, progress: Progress
    ) -> RunProcess:
        services, progress.pool = self._services, "miss"
        with_env = dataclasses.replace(planned, env={**planned.env, **spec.env})
        if planned.image in self._without_shell:
            unless_cancelled(channel)
            process = await RunProcess.running(services, with_env, place, spec.argv)
            if not spec.stdin:
                process.end_input()
            return process
        if not script.fits_line(spec.argv, spec.env):
            process = await RunProcess.waiting(services, with_env, place, spec.argv)
            line = script.run_line(None, {}, stdin=spec.stdin)
        else:
            # Spares are made from this later, so it holds none of this caller's arguments or variables.
            make = functools.partial(RunProcess.waiting, services, planned, place, load_python=_is_python(spec))
            process, hit = (
                (await make(), False) if planned.networks else await self.pool.take(_kind(spec), (planned, place), make)
            )
            progress.pool = "hit" if hit else "miss"
            line = script.run_line(spec.argv, spec.env, stdin=spec.stdin)
        guard = script.orphan_guard_line(spec.timeout, stdin=spec.stdin) if spec.pids >= _PIDS_FOR_GUARD else ":"
        unless_cancelled(channel, process.close)
        await process.shim.send(guard, line, stdin=spec.stdin)
        return process


def _is_python(spec: RunSpec) -> bool:
    """Then the next run is likely Python too. Another image's programs are never started unasked."""
    return spec.image is None and spec.argv[0] in ("python", "python3") and spec.memory >= _MEMORY_FOR_PYTHON


def _kind(spec: RunSpec) -> tuple[object, ...]:
    """What the caller asked for that is fixed when a container is created."""
    limits = (spec.memory, spec.cpus, spec.pids, spec.tmp, spec.profile)
    return (spec.image, spec.runtime, limits, spec.workspace, spec.read_only, spec.unprotect, spec.mounts)
