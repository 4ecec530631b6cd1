"""Runs one command in a sandbox, beside its agent."""

import asyncio
import contextlib
import functools
import inspect
import time
from collections.abc import Iterator
from pathlib import Path

from stockade.errors import Conflict, Unavailable
from stockade.outcomes import State
from stockade.run_spec import ExecSpec
from stockade_supervisor.commands import shim, tree_killer
from stockade_supervisor.commands.pool import Pool
from stockade_supervisor.commands.process import (
    KILLED,
    Channel,
    Ending,
    Progress,
    exited,
    failure,
    mark,
    supervise,
)
from stockade_supervisor.engine import EngineRefused, Stream
from stockade_supervisor.helpers import PYTHON, helper, run_helper
from stockade_supervisor.sandboxes import gate_files
from stockade_supervisor.sandboxes.records import Record
from stockade_supervisor.sandboxes.rows import shown_state
from stockade_supervisor.services import Services

_KILL_SECONDS = 15
_NOT_FOUND = 127
_SETTLE_SECONDS = 0.3


class NoShell(Unavailable):
    """The sandbox's image has no /bin/sh."""


async def kill_tree(services: Services, record: Record, command_id: str, session: int = 0) -> None:
    """Docker cannot kill an exec."""
    argv = (*PYTHON, inspect.getsource(tree_killer), str(mark(command_id) << 10), str(session))
    planned = helper(services, record.terms.gate_image, argv, pid_namespace_of=record.gate_id)
    if (answer := (await run_helper(services, planned, _KILL_SECONDS)).strip()) != "done":
        raise Unavailable(answer)


class ExecProcess:
    """A process started through Docker's exec: a shim, or else the command itself."""

    def __init__(self, services: Services, record: Record, exec_id: str, stream: Stream, *, shimmed: bool) -> None:
        self._services, self._record, self._stream, self._shimmed = services, record, stream, shimmed
        self.id = exec_id
        self.command_id = ""
        self.shim = shim.Shim(stream)
        self.write = stream.write
        self.end_input = stream.end_input
        self.close = stream.close

    async def pump(self, channel: Channel) -> Ending:
        ending = await self.shim.pump(channel) if self._shimmed else None
        if ending is None:
            ending = await self._docker_ending(channel)
        if ending.exit_code == KILLED and not await self._sandbox_lives():
            return failure(f"The sandbox {self._record.name} ended while the command ran.")
        return ending

    async def kill(self) -> None:
        session = 0
        if not self._shimmed:
            host_pid, _ = await self._services.engine.containers.exec_state(self.id)
            session = _pid_inside(host_pid)
        await kill_tree(self._services, self._record, self.command_id, session)

    async def _docker_ending(self, channel: Channel) -> Ending:
        while piece := await self._stream.read():
            await channel.output(*piece)
        if self._shimmed:
            # The command has killed its shim, or the shim could not fork. Nothing may run on without a timeout.
            with contextlib.suppress(Unavailable):
                await self.kill()
        while (state := await self._services.engine.containers.exec_state(self.id))[1] is None and state[0]:
            await asyncio.sleep(0.02)
        pid, code = state
        if code is None or (self._shimmed and code < 128):
            return failure(f"{self._record.name} could not start the command. It may be at its PID limit.")
        return exited(code if pid else _NOT_FOUND, False)

    async def _sandbox_lives(self) -> bool:
        await asyncio.sleep(_SETTLE_SECONDS)
        record = self._services.records.get(self._record.name)
        if not (record and record.running and record.deadline > time.time()):
            return False
        agent = await self._services.engine.containers.inspect(str(self._record.agent_id))
        return bool(agent and agent.alive and Path("/proc", str(agent.pid)).exists())


def _pid_inside(host_pid: int) -> int:
    with contextlib.suppress(OSError):
        for line in Path("/proc", str(host_pid), "status").read_text().splitlines():
            if line.startswith("NSpid:"):
                return int(line.split()[-1])
    return 0


class Execs:
    def __init__(self, services: Services, busy: dict[str, int]) -> None:
        self._services = services
        self._busy = busy
        config = services.config
        # One shim a sandbox: each counts against the sandbox's own PID limit.
        size, total = min(config.pool.size, 1), config.ceilings.sandboxes
        self.pool: Pool[ExecProcess] = Pool(services.tasks, size=size, total=total, idle=config.pool.idle)
        self._without_shell: set[str] = set()
        services.records.on_change.append(self._changed)

    async def execute(self, name: str, spec: ExecSpec, channel: Channel, progress: Progress) -> Ending:
        """Raises Conflict if the sandbox is not running."""
        record = await self._running(name)
        with self._using(record):
            try:
                process = await self._begin(record, spec, progress)
            except NoShell:
                self._without_shell.add(record.terms.agent_image.id)
                process = await self._begin(record, spec, progress)
            process.command_id = progress.id
            try:
                if spec.tty:
                    channel.on_resize = functools.partial(self._resize, process)
                    if spec.size:
                        await self._services.engine.containers.resize(process.id, *spec.size)
                return await supervise(process, channel, spec.timeout, stdin=spec.stdin)
            finally:
                process.close()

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

    async def _begin(self, record: Record, spec: ExecSpec, progress: Progress) -> ExecProcess:
        shell = record.terms.agent_image.id not in self._without_shell
        progress.pool = "miss"
        if shell and not spec.tty:
            if shim.fits_line(spec.argv, spec.env):
                process, hit = await self.pool.take(record.name, record.agent_id, lambda: self._shim(record))
                progress.pool = "hit" if hit else "miss"
                line = shim.run_line(spec.argv, spec.env, stdin=spec.stdin, mark=mark(progress.id))
            else:
                process = await self._shim(record, spec)
                line = shim.run_line(None, {}, stdin=spec.stdin, mark=mark(progress.id))
            await process.shim.send(line, spec.cwd)
            return process
        argv = spec.argv
        if shell:
            (await self._shim(record)).close()
            argv = ("/bin/sh", "-c", f'ulimit -m {mark(progress.id)} && exec "$@"', "sh", *argv)
        cwd = spec.cwd and str(Path(record.plan().agent.workdir, spec.cwd))
        process = await self._exec(record, argv, spec.env, cwd=cwd, tty=spec.tty, shimmed=False)
        if not (spec.stdin or spec.tty):
            process.end_input()
        return process

    async def _shim(self, record: Record, long: ExecSpec | None = None) -> ExecProcess:
        argv, env = (long.argv, long.env) if long else ((), {})
        process = await self._exec(record, (*shim.ARGV, *argv), env, shimmed=True)
        if await process.shim.answers(shim.START_SECONDS):
            return process
        process.close()
        if shim.ARGV[0] in process.shim.complaint and "no such file" in process.shim.complaint:
            raise NoShell(process.shim.complaint)
        raise Unavailable(
            f"{record.name} could not start a process ({process.shim.complaint or 'no answer'}). "
            "It may be at its PID or memory limit."
        )

    async def _exec(
        self,
        record: Record,
        argv: tuple[str, ...],
        env: dict[str, str],
        *,
        shimmed: bool,
        cwd: str | None = None,
        tty: bool = False,
    ) -> ExecProcess:
        try:
            exec_id, stream = await self._services.engine.containers.exec(
                str(record.agent_id), argv, env=env, cwd=cwd, tty=tty
            )
        except EngineRefused as error:
            if error.status not in (404, 409):
                raise
            raise Conflict(
                f"The agent of {record.name} is not running. See `stockade inspect {record.name}`."
            ) from error
        return ExecProcess(self._services, record, exec_id, stream, shimmed=shimmed)

    def _resize(self, process: ExecProcess, rows: int, columns: int) -> None:
        self._services.tasks.spawn(self._services.engine.containers.resize(process.id, rows, columns), "resize")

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
                gate_files.mark_used(record.claim)
