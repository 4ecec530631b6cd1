"""Runs one command in a sandbox, beside its agent."""

import contextlib
import functools
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from stockade.errors import Conflict
from stockade.outcomes import Outcome
from stockade.spec.run import ExecSpec
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.transport import EngineRefused
from stockade_supervisor.backends.docker.execs.memory_kills import MemoryKills
from stockade_supervisor.backends.docker.execs.process import END_OF_FILE_KEY, ExecProcess, kill_tree
from stockade_supervisor.backends.docker.helpers.launcher import Helpers
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.ending import Ending, failure
from stockade_supervisor.backends.process import START_SECONDS, Channel, supervise, unless_cancelled
from stockade_supervisor.backends.progress import Progress, mark
from stockade_supervisor.backends.shim import script
from stockade_supervisor.backends.shim.pool import Pool
from stockade_supervisor.backends.shim.shell import NoShell
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Records
from stockade_supervisor.tasks import Tasks

_DEFAULT_SIZE = (24, 80)


class DockerExecs:
    """Starts commands through a waiting shim where it can, and through Docker's own exec otherwise."""

    def __init__(
        self, engine: Engine, records: Records, helpers: Helpers, tasks: Tasks, pool: Pool[ExecProcess]
    ) -> None:
        self._engine, self._records, self._helpers, self._tasks, self._pool = engine, records, helpers, tasks, pool
        self._without_shell: set[str] = set()
        self._memory_kills = MemoryKills(engine)
        records.on_change.append(self._changed)

    async def exec(self, record: Record, spec: ExecSpec, channel: Channel, progress: Progress) -> Ending:
        """As `Backend.exec`."""
        box = Placed.of(record)
        try:
            return await self._run(box, spec, channel, progress)
        except NoShell:
            self._without_shell.add(box.terms.agent_image.id)
            return await self._run(box, spec, channel, progress)

    async def reap(self, record: Record, command_id: str) -> None:
        await kill_tree(self._helpers, Placed.of(record), command_id)

    async def _run(self, box: Placed, spec: ExecSpec, channel: Channel, progress: Progress) -> Ending:
        progress.pool = "miss"
        if box.terms.agent_image.id in self._without_shell:
            return await self._run_directly(box, spec, channel, progress, shell=False)
        if spec.tty or script.fits_line(spec.argv, spec.env):
            make = functools.partial(self._waiting, box, spec.user)
            process, hit = (await make(), False) if spec.user else await self._pool.take(box.name, box.agent_id, make)
            progress.pool = "hit" if hit else "miss"
            # A shim has no terminal to give. It only shows that there is a shell, and that the folder exists.
            line = ":" if spec.tty else script.run_line(spec.argv, spec.env, stdin=spec.stdin)
        else:
            process = await self._waiting(box, spec.user, spec)
            line = script.run_line(None, {}, stdin=spec.stdin)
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

    async def _run_directly(
        self, box: Placed, spec: ExecSpec, channel: Channel, progress: Progress, *, shell: bool
    ) -> Ending:
        # Docker sizes a terminal only once its process runs, so the command is held until then.
        argv = script.marked(mark(progress.id), spec.argv, held=True) if shell else spec.argv
        cwd = spec.cwd and str(Path(box.record.workdir, spec.cwd))
        unless_cancelled(channel)
        process = await self._running(box, argv, spec.env, cwd=cwd, user=spec.user, tty=spec.tty)
        process.command_id = progress.id

        resize = functools.partial(self._engine.containers.resize, process.id)

        def resized(rows: int, columns: int) -> None:
            self._tasks.spawn(resize(rows, columns), "resize")

        with contextlib.closing(process):
            if never_began := await process.failure_to_start():
                return never_began
            progress.began = time.monotonic()
            if spec.tty:
                channel.on_resize = resized
                await resize(*spec.size or _DEFAULT_SIZE)
            if shell:
                await process.write(END_OF_FILE_KEY)
            elif not (spec.stdin or spec.tty):
                process.end_input()
            return await supervise(process, channel, spec.timeout, stdin=spec.stdin)

    async def _waiting(self, box: Placed, user: str | None, long: ExecSpec | None = None) -> ExecProcess:
        """A shim that has answered. `long` is a command too long to be sent to it later."""
        argv, env = (long.argv, long.env) if long else ((), {})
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
        if not ((record := self._records.get(name)) and record.running):
            self._pool.drop(name)
