"""Runs one command in a sandbox, beside its agent."""

import asyncio
import contextlib
import functools
import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from stockade.errors import Conflict, Refused
from stockade.outcomes import Outcome
from stockade.spec.run import ExecSpec
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.transport import EngineRefused
from stockade_supervisor.backends.docker.execs.detached import KeptProcess
from stockade_supervisor.backends.docker.execs.memory_kills import MemoryKills
from stockade_supervisor.backends.docker.execs.process import END_OF_FILE_KEY, ExecProcess, kill_tree
from stockade_supervisor.backends.docker.helpers.launcher import Helpers
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.ending import Ending, failure
from stockade_supervisor.backends.kept.output import all_in
from stockade_supervisor.backends.optional import Detached
from stockade_supervisor.backends.process import START_SECONDS, TERMINAL_SIZE, Channel, supervise, unless_cancelled
from stockade_supervisor.backends.progress import Progress, mark
from stockade_supervisor.backends.shim import script
from stockade_supervisor.backends.shim.pool import Pool
from stockade_supervisor.backends.shim.shell import NoShell
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Records
from stockade_supervisor.tasks import Tasks


class DockerExecs:
    """Starts commands through a waiting shim where it can, and through Docker's own exec otherwise."""

    def __init__(
        self, engine: Engine, records: Records, helpers: Helpers, tasks: Tasks, pool: Pool[ExecProcess]
    ) -> None:
        self._engine, self._records, self._helpers, self._tasks, self._pool = engine, records, helpers, tasks, pool
        self._without_shell: set[str] = set()
        self._memory_kills = MemoryKills(engine)
        self._starting: Counter[str] = Counter()
        self._held: set[str] = set()
        records.on_change.append(self._changed)

    async def exec(self, record: Record, spec: ExecSpec, channel: Channel, progress: Progress) -> Ending:
        """As `Backend.exec`."""
        box = Placed.of(record)
        try:
            return await self._run(box, spec, channel, progress)
        except NoShell:
            self._without_shell.add(box.terms.agent_image.id)
            return await self._run(box, spec, channel, progress)

    async def reap(self, record: Record, command_id: str, spared: int = 0) -> None:
        await kill_tree(self._helpers, Placed.of(record), command_id, spared=spared)

    async def detach(self, record: Record, spec: ExecSpec, command_id: str, notes: Mapping[str, Any]) -> Detached:
        """As `Detacher.detach`."""
        box = Placed.of(record)
        try:
            process, line, _ = await self._shim_for(box, spec)
        except NoShell as error:
            raise Refused(f"A background process needs /bin/sh, which the image of {box.name} lacks.") from error
        facts = {"notes": notes, "container": box.agent_id, "born": time.time(), "most": spec.max_output}
        kept = KeptProcess(_processes(box) / command_id, facts, self._memory_kills)
        never_began = f"The process never began. See `stockade inspect {box.name}`."
        try:
            with contextlib.closing(process):
                lines = process.shim.lines(script.enter_line(mark(command_id), spec.cwd), line, stdin=spec.stdin)
                if not (pid := await process.while_agent_lives(process.host_pid())):
                    raise Conflict(never_began)
                if await kept.launch(process.fileno(), token=process.shim.token, lines=lines, pid=pid):
                    return kept
            self._tasks.spawn(self.reap(record, command_id), "end a process that never began")
            ending, _ = await process.while_agent_lives(kept.ended()) or (None, 0)
            raise Conflict((ending and ending.reason) or never_began)
        except Exception:
            kept.discard()
            raise

    async def early_shim(self, box: Placed) -> ExecProcess | None:
        """For the first command of a sandbox that is nobody's yet. None if its image has no shell."""
        with contextlib.suppress(NoShell):
            return await self._waiting(box, None)
        return None

    def adopt(self, box: Placed, shim: ExecProcess) -> None:
        """Give an `early_shim` the sandbox's next command."""
        self._pool.put(box.name, box.agent_id, functools.partial(self._waiting, box, None), shim)

    def find(self, record: Record) -> list[Detached]:
        return list(
            all_in(_processes(Placed.of(record)), functools.partial(KeptProcess, memory_kills=self._memory_kills))
        )

    @contextlib.asynccontextmanager
    async def held_back(self, name: str) -> AsyncIterator[None]:
        """No process is being started in the sandbox within this, for whoever holds its lock.

        Docker 20.10 hangs if a container is paused while it starts one.
        """
        self._held.add(name)
        try:
            self._pool.drop(name)
            while self._starting[name]:
                await asyncio.sleep(0.01)
            yield
        finally:
            self._held.discard(name)

    async def _run(self, box: Placed, spec: ExecSpec, channel: Channel, progress: Progress) -> Ending:
        progress.pool = "miss"
        if box.terms.agent_image.id in self._without_shell:
            return await self._run_directly(box, spec, channel, progress, shell=False)
        process, line, hit = await self._shim_for(box, spec)
        progress.pool = "hit" if hit else "miss"
        process.command_id, process.memory_kills = progress.id, self._memory_kills
        stdin = spec.stdin and not spec.tty
        with contextlib.closing(process):
            unless_cancelled(channel)
            progress.began = time.monotonic()
            await process.shim.send(script.enter_line(mark(progress.id), spec.cwd), line, stdin=stdin)
            timeout = START_SECONDS if spec.tty else spec.timeout
            ending = await supervise(process, channel, timeout, stdin=stdin)
        if not spec.tty or ending.outcome is Outcome.ERROR:
            return ending
        if ending.exit_code:
            return failure(f"{box.name} could not prepare a terminal. See `stockade inspect {box.name}`.")
        return await self._run_directly(box, spec, channel, progress, shell=True)

    async def _shim_for(self, box: Placed, spec: ExecSpec) -> tuple[ExecProcess, str, bool]:
        """A shim, the line that makes it run the command, and whether it was waiting."""
        if not (spec.tty or script.fits_line(spec.argv, spec.env)):
            return await self._waiting(box, spec.user, spec), script.run_line(None, {}, stdin=spec.stdin), False
        make = functools.partial(self._waiting, box, spec.user)
        process, hit = (await make(), False) if spec.user else await self._pool.take(box.name, box.agent_id, make)
        # A shim has no terminal to give. It only shows that there is a shell, and that the folder exists.
        return process, ":" if spec.tty else script.run_line(spec.argv, spec.env, stdin=spec.stdin), hit

    @contextlib.asynccontextmanager
    async def _one_start(self, name: str) -> AsyncIterator[None]:
        while name in self._held:
            await asyncio.sleep(0.02)
        self._starting[name] += 1
        try:
            yield
        finally:
            self._starting -= Counter([name])

    async def _run_directly(
        self, box: Placed, spec: ExecSpec, channel: Channel, progress: Progress, *, shell: bool
    ) -> Ending:
        # Docker sizes a terminal only once its process runs, so the command is held until then.
        argv = script.marked(mark(progress.id), spec.argv, held=True) if shell else spec.argv
        cwd = spec.cwd and str(Path(box.record.workdir, spec.cwd))
        unless_cancelled(channel)

        def resized(rows: int, columns: int) -> None:
            self._tasks.spawn(resize(rows, columns), "resize")

        with contextlib.ExitStack() as stack:
            async with self._one_start(box.name):
                process = await self._running(box, argv, spec.env, cwd=cwd, user=spec.user, tty=spec.tty)
                stack.callback(process.close)
                if never_began := await process.failure_to_start():
                    return never_began
            process.command_id, resize = progress.id, functools.partial(self._engine.containers.resize, process.id)
            progress.began = time.monotonic()
            if spec.tty:
                channel.on_resize = resized
                await resize(*spec.size or TERMINAL_SIZE)
            if shell:
                await process.write(END_OF_FILE_KEY)
            elif not (spec.stdin or spec.tty):
                process.end_input()
            return await supervise(process, channel, spec.timeout, stdin=spec.stdin)

    async def _waiting(self, box: Placed, user: str | None, long: ExecSpec | None = None) -> ExecProcess:
        """A shim that has answered. `long` is a command too long to be sent to it later."""
        argv, env = (long.argv, long.env) if long else ((), {})
        async with self._one_start(box.name):
            process = await self._running(box, (*script.ARGV, *argv), env | script.ENV, user=user)
            await process.await_shim(user)
        return process

    async def _running(
        self,
        box: Placed,
        argv: Sequence[str],
        env: Mapping[str, str],
        *,
        cwd: str | None = None,
        user: str | None = None,
        tty: bool = False,
    ) -> ExecProcess:
        if box.spec.profile == "root":
            # The container's own user may be root in its place.
            user = user or box.terms.agent_image.user
        try:
            exec_id, stream = await self._engine.containers.exec(
                str(box.agent_id), argv, env=env, cwd=cwd, user=user, tty=tty
            )
        except EngineRefused as error:
            if error.status not in (404, 409):
                raise
            name = box.name
            raise Conflict(f"The agent of {name} is not running. See `stockade inspect {name}`.") from error
        return ExecProcess(
            box,
            exec_id,
            stream,
            tty=tty,
            engine=self._engine,
            records=self._records,
            helpers=self._helpers,
            tasks=self._tasks,
        )

    def _changed(self, name: str) -> None:
        if not ((record := self._records.get(name)) and record.running and not record.paused):
            self._pool.drop(name)


def _processes(box: Placed) -> Path:
    """No container mounts this."""
    return Path(box.claim.folder, "processes")
