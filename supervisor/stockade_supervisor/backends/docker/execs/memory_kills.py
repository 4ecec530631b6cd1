"""Tells whose death a sandbox's memory kill was. The kernel counts kills for the whole sandbox, and names no victim."""

import asyncio
import contextlib
import time
from collections import deque

from stockade.errors import Unavailable
from stockade_supervisor.backends.docker.engine import Engine
from stockade_supervisor.backends.ending import KILLED, MEMORY_WARNING, Ending, exited
from stockade_supervisor.backends.shim.shell import Report

# A large process takes a moment to die.
_DYING_SECONDS = 2.0
_SETTLE_SECONDS = 0.3


class MemoryKills:
    """Each kill accounts for one death."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._claimed: deque[tuple[str, float, int]] = deque(maxlen=4096)

    async def ending(self, container: str, report: Report, began: float, ended: float) -> Ending:
        """Out of memory only if SIGKILL ended it, at the time of a kill that no other command's death accounts for."""
        if not report.memory_kills or report.ending.exit_code != KILLED:
            return report.ending
        # A shell passes on the 137 of its killed child. Any other command that was itself killed claims first.
        await asyncio.sleep(0 if report.signalled else _SETTLE_SECONDS)
        agent = await self._engine.containers.inspect(container)
        claimed = agent and self.claim(container, agent.started_at, report.memory_kills)
        if claimed and report.signalled and not await self.long_before(container, began, ended):
            return report.ending
        return exited(KILLED, signalled=report.signalled).warned(MEMORY_WARNING)

    def claim(self, container: str, started_at: float, kills: range) -> bool:
        """Take one of the kills, by the kernel's count, for a death. False if other deaths account for them all."""
        for number in kills:
            if (kill := (container, started_at, number)) not in self._claimed:
                self._claimed.append(kill)
                return True
        return False

    async def long_before(self, container: str, began: float, ended: float) -> bool:
        """Whether Docker dates the kills in that time too early to have ended a command at `ended`."""

        async def any_since(since: float) -> bool:
            return bool([change async for change in self._engine.changes(since, time.time(), ("oom",), container)])

        with contextlib.suppress(Unavailable):
            # In this order, since Docker may hear of the kill between the two questions.
            return await any_since(began) and not await any_since(ended - _DYING_SECONDS)
        return False
