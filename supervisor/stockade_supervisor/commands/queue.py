"""Admits runs: each waits its turn for one of `ceilings.runs` places, and for memory."""

import asyncio
import bisect
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from stockade.config import Config
from stockade.errors import NoCapacity, Refused
from stockade.spec.units import format_size
from stockade_supervisor.capacity import memory_budget, taking_room
from stockade_supervisor.records.store import Records

MOST_WAITING_BYTES = 64 << 20
"""Of the arguments and variables of all waiting runs, which the supervisor holds in memory."""


@dataclass(eq=False)
class Turn:
    """One run's place, first in the queue and then among those that are admitted."""

    user: int | str
    memory: int
    request_bytes: int
    round: int = 0
    joined: float = field(default_factory=time.monotonic)
    admitted: asyncio.Future[None] = field(default_factory=lambda: asyncio.get_running_loop().create_future())


class RunQueue:
    """Users and tokens take turns: each has one run in a round, in the order in which they came.

    A run that waits for other runs' memory holds up those behind it, so that small runs cannot starve a large one.
    One that only a sandbox's end can make room for is passed over meanwhile, as that may be hours away.
    """

    def __init__(self, config: Config, records: Records) -> None:
        self._ceilings, self._records = config.ceilings, records
        self._budget = memory_budget(config)
        self._waiting: list[Turn] = []
        self._admitted: set[Turn] = set()
        self._round = 0
        self._room_for_runs: int | None = None
        self.on_memory: list[Callable[[int], object]] = []
        """Each hears `memory` whenever that may have changed."""
        records.on_change.append(self._sandbox_changed)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @property
    def admitted(self) -> int:
        return len(self._admitted)

    @property
    def memory(self) -> int:
        """The sum of the admitted runs' limits."""
        return sum(turn.memory for turn in self._admitted)

    def join(self, user: int | str, memory: int, request_bytes: int = 0) -> Turn:
        """Pass the turn to `leave` in the end. Raises Refused if it can never come, and NoCapacity if full."""
        if memory > self._budget:
            raise Refused(
                f"Too little capacity: {format_size(memory)} of memory is more than all limits on this host may add "
                f"up to ({format_size(self._budget)}). Lower the memory limit, or have the operator raise "
                "memory_overcommit in config.yaml."
            )
        last = next((other.round for other in reversed(self._waiting) if other.user == user), 0)
        turn = Turn(user, memory, request_bytes, max(last, self._round) + 1)
        bisect.insort(self._waiting, turn, key=lambda each: each.round)
        self._admit()
        if not turn.admitted.done() and (problem := self._overflow()):
            self.leave(turn)
            raise NoCapacity(f"No capacity: the queue of runs is full. {problem}")
        return turn

    def leave(self, turn: Turn) -> None:
        """Give up a turn, whether it waits or was admitted."""
        if turn.admitted.done():
            self._admitted.remove(turn)
        else:
            self._waiting.remove(turn)
        self._admit()

    def obstacle(self, turn: Turn) -> str:
        """Why it waits, for its caller."""
        if turn.memory > self._room():
            return "Waiting for memory that sandboxes hold. `stockade down` frees theirs; see memory_overcommit."
        setting = "ceilings.runs" if self.admitted >= self._ceilings.runs else "memory_overcommit"
        return f"Waiting for other runs to end: number {self._waiting.index(turn) + 1} in the queue. See {setting}."

    def _overflow(self) -> str | None:
        if self.waiting > self._ceilings.queue:
            return (
                f"Try again later, or have the operator raise ceilings.queue ({self._ceilings.queue}) in config.yaml."
            )
        if sum(turn.request_bytes for turn in self._waiting) > MOST_WAITING_BYTES:
            most = format_size(MOST_WAITING_BYTES)
            return f"Its commands' arguments take {most}. Try again later, or pass large data on stdin."
        return None

    def _admit(self) -> None:
        room = self._room()
        free = room - self.memory
        for turn in list(self._waiting):
            if turn.memory > room:
                continue
            if turn.memory > free or self.admitted >= self._ceilings.runs:
                break
            free -= turn.memory
            self._round = max(self._round, turn.round)
            self._waiting.remove(turn)
            self._admitted.add(turn)
            turn.admitted.set_result(None)
        for listener in self.on_memory:
            listener(room - free)

    def _room(self) -> int:
        """The memory that sandboxes leave for runs."""
        if self._room_for_runs is None:
            held = sum(spec.limits.memory for spec in taking_room(self._records).values())
            self._room_for_runs = self._budget - held
        return self._room_for_runs

    def _sandbox_changed(self, _name: str) -> None:
        self._room_for_runs = None
        if self._waiting:
            self._admit()
