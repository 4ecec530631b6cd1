"""Tells whose death a sandbox's memory kill was. The kernel counts kills for the whole sandbox, and names no victim."""

import contextlib
import time
from collections import deque

from stockade.errors import Unavailable
from stockade_supervisor.backends.docker.engine import Engine

# A large process takes a moment to die.
_DYING_SECONDS = 2.0


class MemoryKills:
    """Each kill accounts for one death."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._claimed: deque[tuple[str, float, int]] = deque(maxlen=4096)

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
