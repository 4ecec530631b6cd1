"""Looks at every sandbox in turn, for what the backend's events miss."""

import asyncio
import contextlib
from collections.abc import Callable

from stockade_supervisor.backends.base import Backend
from stockade_supervisor.records.store import Clock, Records

_SWEEP_WIDTH = 4
_PATIENCE_SECONDS = 1.0
SWEEP_SIZE = 20
"""Sandboxes in one sweep. A look costs three or four calls, and an idle supervisor should cost next to nothing."""


class Sweeper:
    """`wake` asks for a look at one sandbox."""

    def __init__(
        self,
        backend: Backend,
        records: Records,
        wake: Callable[[str], asyncio.Task[None]],
        interval: float,
        clock: Clock,
    ) -> None:
        self._backend, self._records, self._wake, self._clock = backend, records, wake, clock
        self._events_missed = asyncio.Event()
        self.interval = interval
        self.last_sweep = 0.0
        """When the last sweep ended."""
        self.sweep_seconds = 0.0
        self.checks = 0
        """Looks that a sweep has seen to their end."""

    async def follow(self) -> None:
        """Pass the backend's events on, for ever."""
        await self._backend.changes(self._wake, self._events_missed.set)

    async def sweep(self) -> None:
        """Look at the next sandboxes in turn, or at all of them when events may have been missed."""
        turns: list[str] = []
        while True:
            names = [record.name for record in self._records.all()]
            if self._events_missed.is_set() or len(names) <= SWEEP_SIZE:
                self._backend.clear_strays()
            else:
                if len(turns) < SWEEP_SIZE:
                    # Finding strays lists every object, so it is done once a round.
                    self._backend.clear_strays()
                    turns += names
                names, turns = turns[:SWEEP_SIZE], turns[SWEEP_SIZE:]
            self._events_missed.clear()
            began = self._clock()
            async with asyncio.TaskGroup() as group:
                for _ in range(_SWEEP_WIDTH):
                    group.create_task(self._sweep_some(names), name="sweep")
            self.last_sweep = self._clock()
            self.sweep_seconds = self.last_sweep - began
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self.interval):
                    await self._events_missed.wait()

    async def _sweep_some(self, names: list[str]) -> None:
        while names:
            name = names.pop()
            busy = self._records.lock(name).locked()
            # A look that hangs goes on by itself, and holds up no other.
            done, _ = await asyncio.wait([self._wake(name)], timeout=0 if busy else _PATIENCE_SECONDS)
            self.checks += len(done)
