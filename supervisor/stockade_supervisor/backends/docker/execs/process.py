"""A process in a sandbox, started through Docker's exec: a shim, or else the command itself."""

import asyncio
import contextlib
import dataclasses
import inspect
import time
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

from stockade.errors import Conflict, Unavailable
from stockade.plan.sandbox import GUARD_CAPABILITY, has_timer
from stockade_supervisor.backends.docker.engine import Stream
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.unshimmed import pass_on
from stockade_supervisor.backends.docker.execs.memory_kills import MemoryKills
from stockade_supervisor.backends.docker.helpers.launcher import PYTHON, Helpers
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.ending import KILLED, Ending, exited, failure
from stockade_supervisor.backends.process import START_SECONDS, Channel, Span
from stockade_supervisor.backends.progress import mark
from stockade_supervisor.backends.shim import script, tree_killer
from stockade_supervisor.backends.shim.shell import NoShell, Shim
from stockade_supervisor.records.store import Records
from stockade_supervisor.tasks import Tasks, cancel

T = TypeVar("T")
END_OF_FILE_KEY = b"\x04"
# Read now: the package may be replaced under a running supervisor.
_KILLER = inspect.getsource(tree_killer)
_KILL_SECONDS = 15
# A shell's exit codes, by the runtime's words for a program that it cannot start. The Engine API has no other sign.
_AS_A_SHELL = {"executable file not found": 127, "no such file or directory": 127, "permission denied": 126}
_SETTLE_SECONDS = 0.3
_WATCH_SECONDS = 2


async def kill_tree(helpers: Helpers, box: Placed, command_id: str, session: int = 0, spared: int = 0) -> None:
    """Docker cannot kill an exec."""
    argv = (*PYTHON, _KILLER, str(mark(command_id) << 10), str(session), str(spared))
    planned = helpers.plan(box.terms.gate_image.id, argv, pid_namespace_of=box.container_id(box.keeper))
    if has_timer(box.spec):
        # The command may have become any user.
        planned = dataclasses.replace(planned, user="0:0", cap_add=("KILL", GUARD_CAPABILITY))
    if (answer := (await helpers.run(planned, _KILL_SECONDS)).strip()) != "done":
        raise Unavailable(answer)


class ExecProcess:
    """A `Process` beside an agent."""

    def __init__(
        self,
        box: Placed,
        exec_id: str,
        stream: Stream,
        *,
        tty: bool,
        engine: Engine,
        records: Records,
        helpers: Helpers,
        tasks: Tasks,
    ) -> None:
        self._box, self._stream, self._tty = box, stream, tty
        self._engine, self._records, self._helpers, self._tasks = engine, records, helpers, tasks
        self.span: Span | None = None
        self._shimmed = self._killed = False
        self._born = time.time()
        self.id = exec_id
        self.command_id = ""
        self.memory_kills: MemoryKills | None = None
        self.shim = Shim(stream)
        self.write = stream.write
        self.close, self.fileno = stream.close, stream.fileno

    async def await_shim(self, user: str | None) -> None:
        """For one that was started as a shim. Raises, and closes it, unless it answers."""
        self._shimmed, self.span = True, self.shim.span
        if await self.while_agent_lives(self.shim.answers(START_SECONDS)):
            return
        self.close()
        complaint = self.shim.complaint
        if script.ARGV[0] in complaint and "no such file" in complaint:
            raise NoShell(complaint)
        if user and "unable to find" in complaint:
            raise Conflict(f"There is no user {user} in {self._box.name}. Add it, as with useradd, or give a UID.")
        raise Unavailable(self._no_process(complaint or "no answer"))

    async def host_pid(self) -> int | None:
        """0 if it could not be started, and None if Docker does not say. A shim can answer before Docker knows this."""
        give_up = time.monotonic() + START_SECONDS
        while (state := await self._engine.containers.exec_state(self.id)) == (0, None):
            if time.monotonic() > give_up:
                return None
            await asyncio.sleep(0.01)
        return state[0]

    async def failure_to_start(self) -> Ending | None:
        """For a command without a shim: wait until Docker has started it, or has given up."""
        if (pid := await self.host_pid()) is None:
            return failure(self._no_process("no answer"))
        if pid:
            return None
        piece = await self.while_agent_lives(self._stream.read())
        complaint = piece[1].decode(errors="replace").strip() if piece else "no answer"
        for words, code in _AS_A_SHELL.items():
            if words in complaint and "exec: " in complaint:
                return exited(code).warned(complaint)
        return failure(self._no_process(complaint))

    def end_input(self) -> None:
        if self._tty:
            # Docker drops a terminal's output when its input closes. The first key ends an unfinished line.
            self._tasks.spawn(self.write(END_OF_FILE_KEY * 2), "end the input")
        else:
            self._stream.end_input()

    async def pump(self, channel: Channel) -> Ending:
        return await self.while_agent_lives(self._follow(channel)) or self._lost()

    async def kill(self) -> None:
        self._killed, session = True, 0
        if not self._shimmed:
            host_pid, _ = await self._engine.containers.exec_state(self.id)
            session = _pid_inside(host_pid)
        await kill_tree(self._helpers, self._box, self.command_id, session)

    async def while_agent_lives(self, job: Coroutine[Any, Any, T]) -> T | None:
        """Docker can leave an exec's connection open for ever when its container dies, so the agent is watched."""
        task = asyncio.create_task(job, name="follow an exec")
        try:
            while not (await asyncio.wait([task], timeout=_WATCH_SECONDS))[0]:
                with contextlib.suppress(Unavailable):
                    if await self._agent_pid() is None and not task.done():
                        return None
            return task.result()
        finally:
            await cancel(task)

    async def _follow(self, channel: Channel) -> Ending:
        ending = await self.shim.pump(channel) if self._shimmed else None
        if ending is None:
            ending = await self._docker_ending(channel)
        if ending.exit_code != KILLED or self._killed:
            return ending
        ending, lives = await asyncio.gather(self._killed_by_what(ending), self._sandbox_lives())
        return ending if lives else self._lost()

    async def _killed_by_what(self, ending: Ending) -> Ending:
        if not (self.shim.report and self.memory_kills):
            return ending
        return await self.memory_kills.ending(str(self._box.agent_id), self.shim.report, self._born, time.time())

    async def _docker_ending(self, channel: Channel) -> Ending:
        warning = await pass_on(self._stream, channel)
        if self._shimmed and self.shim.span.began is None:
            return failure(self._no_process("its shell could not fork"))
        if self._shimmed and not self._killed:
            # The command has killed its shim. Nothing may run on without a timeout.
            with contextlib.suppress(Unavailable):
                await kill_tree(self._helpers, self._box, self.command_id)
        while (state := await self._engine.containers.exec_state(self.id))[1] is None and state[0]:
            await asyncio.sleep(0.02)
        if (code := state[1]) is None or (self._shimmed and code < 128):
            return failure(f"Docker did not say how the command ended. See `stockade inspect {self._box.name}`.")
        return exited(code).warned(warning)

    def _no_process(self, complaint: str) -> str:
        record = self._box.record
        return (
            f"{record.name} could not start a process ({complaint.splitlines()[0]}), so the command never began. "
            f"Unless it has ended, it is at its PID limit of {record.spec.limits.pids} or its memory limit: "
            "run fewer commands at once, or raise `limits`."
        )

    async def _sandbox_lives(self) -> bool:
        await asyncio.sleep(_SETTLE_SECONDS)
        record = self._records.get(self._box.name)
        if not (record and record.running and record.deadline > time.time()):
            return False
        # Docker hears of a death later than the kernel.
        return (pid := await self._agent_pid()) is not None and Path("/proc", str(pid)).exists()

    async def _agent_pid(self) -> int | None:
        """None if the agent has ended since this process began, even if it was started again."""
        agent = await self._engine.containers.inspect(str(self._box.agent_id))
        return agent.pid if agent and agent.alive and agent.started_at <= self._born else None

    def _lost(self) -> Ending:
        return failure(f"The sandbox {self._box.name} ended while the command ran.")


def _pid_inside(host_pid: int) -> int:
    with contextlib.suppress(OSError):
        for line in Path("/proc", str(host_pid), "status").read_text().splitlines():
            if line.startswith("NSpid:"):
                return int(line.split()[-1])
    return 0
