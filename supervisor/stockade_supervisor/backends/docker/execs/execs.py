"""Runs one command in a sandbox, beside its agent."""

import contextlib
import functools
import time
from collections.abc import Iterator
from pathlib import Path

from stockade.errors import Conflict, Refused, Unavailable
from stockade.outcomes import Outcome, State
from stockade.plan import profile
from stockade.spec.run import ExecSpec
from stockade_supervisor.backends.docker.execs.memory_kills import MemoryKills
from stockade_supervisor.backends.docker.execs.process import END_OF_FILE_KEY, ExecProcess
from stockade_supervisor.backends.docker.network import gate
from stockade_supervisor.backends.ending import Ending, failure
from stockade_supervisor.backends.process import START_SECONDS, Channel, supervise, unless_cancelled
from stockade_supervisor.backends.progress import Progress, mark
from stockade_supervisor.backends.shim import script
from stockade_supervisor.backends.shim.pool import Pool
from stockade_supervisor.backends.shim.shell import NoShell
from stockade_supervisor.records.store import Record
from stockade_supervisor.sandboxes import exits
from stockade_supervisor.sandboxes.rows import shown_state
from stockade_supervisor.services import Services

_DEFAULT_SIZE = (24, 80)


def check_user(record: Record, user: str | None) -> None:
    """Raises Refused for a user that the sandbox's profile does not have."""
    if user and record.spec.profile == "strict" and not set(user.split(":")) <= {"agent", str(profile.AGENT_UID)}:
        raise Refused(
            f"{record.name} has the strict profile, whose only user is agent ({profile.AGENT_UID}), not {user}. "
            "A sandbox with `profile: root` has all the users of its image."
        )


class Execs:
    def __init__(self, services: Services, busy: dict[str, int]) -> None:
        self._services = services
        self._busy = busy
        config = services.config
        # One shim a sandbox: each counts against the sandbox's own PID limit.
        size, total = min(config.pool.size, 1), config.ceilings.sandboxes
        self.pool: Pool[ExecProcess] = Pool(services.tasks, size=size, total=total, idle=config.pool.idle)
        self._without_shell: set[str] = set()
        self._memory_kills = MemoryKills(services.engine)
        services.records.on_change.append(self._changed)

    async def execute(self, name: str, spec: ExecSpec, channel: Channel, progress: Progress) -> Ending:
        """Raises Conflict if the sandbox is not running."""
        try:
            record = await self._running(name)
            if spec.user and record.spec.profile == "strict":
                spec = spec.model_copy(update={"user": None})
            with self._using(record):
                try:
                    return await self._run(record, spec, channel, progress)
                except NoShell:
                    self._without_shell.add(record.terms.agent_image.id)
                    return await self._run(record, spec, channel, progress)
        except (Conflict, Unavailable) as error:
            latest = self._services.records.get(name)
            if latest and (failure := await exits.recent_failure(self._services, latest)):
                raise Conflict(f"{name} is stopped. {failure} `stockade start {name}` tries again.") from error
            raise

    async def _running(self, name: str) -> Record:
        lock = self._services.records.lock(name)
        record = self._services.records.get(name)
        if lock.locked():
            # It may be starting, or under repair.
            async with lock:
                record = self._services.records.get(name)
        if record is None:
            raise Conflict(f"The sandbox {name} is gone.")
        if not record.running or record.deadline <= time.time():
            state = State.EXPIRED if record.running else shown_state(record)
            raise Conflict(f"The sandbox {name} is {state}. `stockade start {name}` starts it.")
        return record

    async def _run(self, record: Record, spec: ExecSpec, channel: Channel, progress: Progress) -> Ending:
        progress.pool = "miss"
        if record.terms.agent_image.id in self._without_shell:
            return await self._run_directly(record, spec, channel, progress, shell=False)
        if spec.tty or script.fits_line(spec.argv, spec.env):
            make = functools.partial(ExecProcess.waiting, self._services, record, spec.user)
            process, hit = (
                (await make(), False) if spec.user else await self.pool.take(record.name, record.agent_id, make)
            )
            progress.pool = "hit" if hit else "miss"
            # A shim has no terminal to give. It only shows that there is a shell, and that the folder exists.
            line = ":" if spec.tty else script.run_line(spec.argv, spec.env, stdin=spec.stdin)
        else:
            process = await ExecProcess.waiting(self._services, record, spec.user, spec)
            line = script.run_line(None, {}, stdin=spec.stdin)
        process.command_id, process.memory_kills = progress.id, self._memory_kills
        stdin = spec.stdin and not spec.tty
        with contextlib.closing(process):
            unless_cancelled(channel)
            progress.began = time.monotonic()
            await process.shim.send(script.enter_line(mark(progress.id), spec.cwd), line, stdin=stdin)
            timeout = START_SECONDS if spec.tty else spec.timeout
            ending = await supervise(process, channel, timeout, stdin=stdin, span=process.shim.span)
        if not spec.tty or ending.outcome is Outcome.ERROR:
            return ending
        if ending.exit_code:
            return failure(f"{record.name} could not prepare a terminal. See `stockade inspect {record.name}`.")
        return await self._run_directly(record, spec, channel, progress, shell=True)

    async def _run_directly(
        self, record: Record, spec: ExecSpec, channel: Channel, progress: Progress, *, shell: bool
    ) -> Ending:
        services = self._services
        # Docker sizes a terminal only once its process runs, so the command is held until then.
        argv = script.marked(mark(progress.id), spec.argv, held=True) if shell else spec.argv
        cwd = spec.cwd and str(Path(record.workdir, spec.cwd))
        unless_cancelled(channel)
        process = await ExecProcess.running(services, record, argv, spec.env, cwd=cwd, user=spec.user, tty=spec.tty)
        process.command_id = progress.id

        resize = functools.partial(services.engine.containers.resize, process.id)

        def resized(rows: int, columns: int) -> None:
            services.tasks.spawn(resize(rows, columns), "resize")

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

    def _changed(self, name: str) -> None:
        if not ((record := self._services.records.get(name)) and record.running):
            self.pool.drop(name)

    @contextlib.contextmanager
    def _using(self, record: Record) -> Iterator[None]:
        self._busy[record.name] = self._busy.get(record.name, 0) + 1
        try:
            yield
        finally:
            self._busy[record.name] -= 1
            if not self._busy[record.name]:
                del self._busy[record.name]
            if record.spec.idle_timeout:
                gate.mark_used(record.claim)
