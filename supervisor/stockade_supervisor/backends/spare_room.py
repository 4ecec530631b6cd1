"""Counts spare sandboxes and gates against the host's capacity, and has them give way to what callers ask for."""

from collections.abc import Callable
from typing import NamedTuple

import psutil

from stockade.config import Config
from stockade.errors import NoCapacity
from stockade_supervisor.capacity import SPARE_MEMORY, memory_budget, taking_room
from stockade_supervisor.records.store import Records

_FREE_MEMORY = 2 * SPARE_MEMORY
"""Spares go well before a sandbox would be refused."""


class Share(NamedTuple):
    """What one spare takes."""

    sandboxes: int
    memory: int
    give_way: Callable[[str], None]
    """Discards the spare of this name."""


class SpareRoom:
    """Sandboxes and runs are admitted as if there were no spares. The spares have what is left."""

    def __init__(self, config: Config, records: Records) -> None:
        self._most, self._budget, self._records = config.ceilings.sandboxes, memory_budget(config), records
        self._shares: dict[str, Share] = {}
        self._of_sandboxes: list[int] | None = None
        self._of_runs = 0
        records.on_change.append(self._sandbox_changed)

    def take(self, name: str, share: Share) -> None:
        """Before a spare is started. Raises NoCapacity."""
        if not self._holds([*self._shares.values(), share]):
            raise NoCapacity("No capacity for a spare.")
        self._shares[name] = share

    def release(self, name: str) -> None:
        """When a spare is claimed or discarded."""
        self._shares.pop(name, None)

    def runs_hold(self, memory: int) -> None:
        """The sum of the admitted runs' limits has changed."""
        self._of_runs = memory
        self.trim()

    def trim(self) -> None:
        """Discard the spares that no longer fit, the newest first."""
        while self._shares and not self._holds(list(self._shares.values())):
            name, share = self._shares.popitem()
            share.give_way(name)

    def _holds(self, shares: list[Share]) -> bool:
        if self._of_sandboxes is None:
            self._of_sandboxes = [spec.limits.memory for spec in taking_room(self._records).values()]
        memory = sum(self._of_sandboxes) + self._of_runs + sum(share.memory for share in shares)
        count = len(self._of_sandboxes) + sum(share.sandboxes for share in shares)
        return count <= self._most and memory <= self._budget and psutil.virtual_memory().available >= _FREE_MEMORY

    def _sandbox_changed(self, _name: str) -> None:
        self._of_sandboxes = None
        self.trim()
