"""Runs one command in a container that is never used again."""

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import AsyncIterator, Mapping

from stockade.errors import Refused
from stockade.host.home import Home
from stockade.outcomes import Isolation
from stockade.plan import Container, Network
from stockade.plan.run import plan_run
from stockade.spec.run import RunSpec
from stockade_supervisor.backends.base import Run
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.seen import Host
from stockade_supervisor.backends.docker.images.catalogue import ImageCatalogue
from stockade_supervisor.backends.docker.network.allocator import RUN_PREFIX
from stockade_supervisor.backends.docker.runs.gate import RunGates
from stockade_supervisor.backends.docker.runs.process import RunContainers, RunProcess
from stockade_supervisor.backends.docker.sandboxes.strays import Strays
from stockade_supervisor.backends.process import Process, unless_cancelled
from stockade_supervisor.backends.shim import script
from stockade_supervisor.backends.shim.pool import Pool
from stockade_supervisor.backends.shim.shell import NoShell
from stockade_supervisor.files import gates_folder, write_missing
from stockade_supervisor.workspaces.pins import Moved
from stockade_supervisor.workspaces.survey import Workspaces

_ATTEMPTS = 4
# The guard takes up to two PIDs, which a tighter limit cannot spare.
_PIDS_FOR_GUARD = 16
_MEMORY_FOR_PYTHON = 64 << 20


class DockerRunner:
    """A `Runner` that gives each command a container, under the engine's own runtime or under gVisor."""

    warning = ""

    def __init__(
        self,
        isolation: Isolation,
        *,
        engine: Engine,
        home: Home,
        images: ImageCatalogue,
        containers: RunContainers,
        gates: RunGates,
        pool: Pool[RunProcess],
        strays: Strays,
        workspaces: Workspaces,
    ) -> None:
        self.isolation = isolation
        self._engine, self._home, self._home_id, self._images = engine, home, home.id, images
        self._containers, self._gates, self._pool = containers, gates, pool
        self._strays, self._workspaces = strays, workspaces
        self._without_shell: set[str] = set()

    def lacks(self, spec: RunSpec) -> str | None:
        return _lacks(host, spec) if (host := self._engine.known) else None

    async def check_ready(self, run: Run) -> None:
        run.image = await self._images.agent(run.spec.image, run.channel.notice)
        if lack := _lacks(await self._engine.host(), run.spec):
            raise Refused(lack)

    @contextlib.asynccontextmanager
    async def start(self, run: Run) -> AsyncIterator[Process]:
        async with self._gates.opened(run.spec, run.progress.id) as inner:
            process = await self._start(run, inner)
            try:
                yield process
            finally:
                run.progress.removal = process.close()

    async def reap(self, command_id: str) -> None:
        self._strays.look()

    async def _start(self, run: Run, inner: Network | None) -> RunProcess:
        for _attempt in range(_ATTEMPTS):
            planned = await self._plan(run, inner)
            try:
                return await self._begin(run, planned)
            except NoShell:
                self._without_shell.add(planned.image)
            except Moved:
                run.place, _ = await self._workspaces.survey(run.spec, run.channel.actor.homes)
        raise Moved

    async def _plan(self, run: Run, inner: Network | None) -> Container:
        spec, place, progress = run.spec, run.place, run.progress

        def store(texts: Mapping[str, str]) -> str:
            # Those that name a gate go with that gate's folder.
            parent = (
                gates_folder(self._home) / f"{RUN_PREFIX}{progress.id}" if inner else self._home.path / "identities"
            )
            write_missing(folder := parent / hashlib.sha256(repr(texts).encode()).hexdigest()[:16], texts)
            return str(folder)

        if spec.workspace and (await self._engine.host()).rootless:
            # A rootless engine shows its user's files as root's.
            place = dataclasses.replace(place, uid=0, gid=0)
        assert run.image, "check_ready comes first"
        planned, notices = plan_run(spec, self._home_id, run.image, place, store, inner)
        for notice in notices:
            if notice not in progress.warnings:
                progress.warnings.append(notice)
                run.channel.notice(notice)
        return planned

    async def _begin(self, run: Run, planned: Container) -> RunProcess:
        spec, place, channel, progress = run.spec, run.place, run.channel, run.progress
        progress.pool = "miss"
        with_env = dataclasses.replace(planned, env={**planned.env, **spec.env})
        if planned.image in self._without_shell:
            unless_cancelled(channel)
            process = await self._containers.running(with_env, place, spec.argv)
            if not spec.stdin:
                process.end_input()
            return process
        if not script.fits_line(spec.argv, spec.env):
            process = await self._containers.waiting(with_env, place, spec.argv)
            line = script.run_line(None, {}, stdin=spec.stdin)
        else:
            # Spares are made from this later, so it holds none of this caller's arguments or variables.
            make = functools.partial(self._containers.waiting, planned, place, load_python=_is_python(spec))
            process, hit = (
                (await make(), False)
                if planned.networks
                else await self._pool.take(_kind(spec), (planned, place), make)
            )
            progress.pool = "hit" if hit else "miss"
            line = script.run_line(spec.argv, spec.env, stdin=spec.stdin)
        guard = script.orphan_guard_line(spec.timeout, stdin=spec.stdin) if spec.pids >= _PIDS_FOR_GUARD else ":"
        unless_cancelled(channel, process.close)
        await process.shim.send(guard, line, stdin=spec.stdin)
        return process


def _lacks(host: Host, spec: RunSpec) -> str | None:
    if obstacle := host.obstacle(spec.memory, spec.cpus):
        return obstacle
    if spec.runtime == "runsc" and spec.runtime not in host.runtimes:
        return (
            "This engine has no runsc runtime. Install gVisor, and register it in daemon.json with "
            'runtimeArgs ["--network=none"].'
        )
    return None


def _is_python(spec: RunSpec) -> bool:
    """Then the next run is likely Python too. Another image's programs are never started unasked."""
    return spec.image is None and spec.argv[0] in ("python", "python3") and spec.memory >= _MEMORY_FOR_PYTHON


def _kind(spec: RunSpec) -> tuple[object, ...]:
    """What the caller asked for that is fixed when a container is created."""
    limits = (spec.memory, spec.cpus, spec.pids, spec.tmp, spec.profile)
    return (spec.image, spec.runtime, limits, spec.workspace, spec.read_only, spec.unprotect, spec.mounts)
