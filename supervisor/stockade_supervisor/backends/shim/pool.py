"""Keeps spares waiting: shims, or whole sandboxes. Each is handed out once, and never comes back."""

import asyncio
import functools
import time
from collections import deque
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar

from stockade.errors import NoCapacity
from stockade_supervisor.backends.shim.shell import ANSWER_SECONDS
from stockade_supervisor.tasks import Tasks

# Starting a container takes both cores of a small host. By then most commands have answered.
_REFILL_DELAY = 0.03


class Answering(Protocol):
    """A shim, or what stands for one."""

    async def answers(self, seconds: float) -> bool:
        """Whether it is fit for a command."""


class Waiting(Protocol):
    """A process whose shim has answered."""

    id: str

    @property
    def shim(self) -> Answering:
        """Asked before it is handed out."""

    def close(self) -> object:
        """End it, without waiting."""


W = TypeVar("W", bound=Waiting)


@dataclass
class _Shelf(Generic[W]):
    version: object
    make: Callable[[], Coroutine[Any, Any, W]]
    spares: deque[asyncio.Future[W]] = field(default_factory=deque)
    demand: int = 0
    used: float = 0.0


class Pool(Generic[W]):
    """Up to `size` spares of each kind and `total` in all, for `idle` seconds after that kind's last use.

    A `make` that raises NoCapacity as it is called, before it is awaited, only leaves the pool short.
    """

    def __init__(self, tasks: Tasks, *, size: int, total: int, idle: float) -> None:
        self._tasks = tasks
        self._size, self._total, self._idle = min(size, total), total, idle
        self._shelves: dict[Hashable, _Shelf[W]] = {}
        # For spares that were still starting when they were changed.
        self._changed: deque[str] = deque(maxlen=1024)

    @property
    def waiting(self) -> int:
        return sum(len(shelf.spares) for shelf in self._shelves.values())

    def shown(self) -> dict[str, Any]:
        spares = [task for shelf in self._shelves.values() for task in shelf.spares]
        ready = [spare.id for spare in map(_ready, spares) if spare]
        return {"ready": ready, "starting": sum(not task.done() for task in spares)}

    async def take(self, key: Hashable, version: object, make: Callable[[], Coroutine[Any, Any, W]]) -> tuple[W, bool]:
        """Return a shim that answers, and whether it was waiting. Spares of another version are discarded."""
        shelf = self._used(key, version, make)
        taken = await self._spare(shelf, lambda: self._refill(key, shelf)) or (await make(), False)
        self.refill(key, _REFILL_DELAY)
        return taken

    async def spare(
        self, key: Hashable, version: object, make: Callable[[], Coroutine[Any, Any, W]]
    ) -> tuple[W, bool] | None:
        """Like `take`, but it starts nothing. The caller makes its own if need be, and then calls `refill`."""
        return await self._spare(self._used(key, version, make), lambda: None)

    def refill(self, key: Hashable, delay: float) -> None:
        """After so many seconds, start the spares that this kind has earned."""
        if shelf := self._shelves.get(key):
            asyncio.get_running_loop().call_later(delay, self._refill, key, shelf)

    def put(self, key: Hashable, version: object, make: Callable[[], Coroutine[Any, Any, W]], spare: W) -> None:
        """Have a spare that was started elsewhere wait here."""
        ready: asyncio.Future[W] = asyncio.get_running_loop().create_future()
        ready.set_result(spare)
        self._used(key, version, make).spares.append(ready)

    def drop(self, key: Hashable) -> None:
        """Discard the spares of one kind."""
        if shelf := self._shelves.pop(key, None):
            while shelf.spares:
                _discard(shelf.spares.pop())

    def discard(self, container_id: str) -> None:
        """The spare with this id is not to be handed out, as when somebody has changed its container."""
        self._changed.append(container_id)
        for shelf in self._shelves.values():
            for task in [task for task in shelf.spares if (spare := _ready(task)) and spare.id == container_id]:
                shelf.spares.remove(task)
                _discard(task)

    def drain(self, *, everything: bool = False) -> None:
        """Discard the spares of kinds that are idle."""
        for key, shelf in list(self._shelves.items()):
            if everything or time.monotonic() - shelf.used > self._idle:
                self.drop(key)

    def _used(self, key: Hashable, version: object, make: Callable[[], Coroutine[Any, Any, W]]) -> _Shelf[W]:
        shelf = self._shelves.get(key)
        if shelf is None or shelf.version != version:
            self.drop(key)
            shelf = _Shelf(version, make)
        # The dict stays in order of use.
        self._shelves.pop(key, None)
        self._shelves[key] = shelf
        shelf.make, shelf.demand, shelf.used = make, shelf.demand + 1, time.monotonic()
        return shelf

    async def _spare(self, shelf: _Shelf[W], behind: Callable[[], None]) -> tuple[W, bool] | None:
        while shelf.spares:
            task = shelf.spares.popleft()
            waited = not task.done()
            if waited:
                behind()
                await asyncio.wait([task])
            spare = _ready(task)
            if spare and await spare.shim.answers(ANSWER_SECONDS) and spare.id not in self._changed:
                return spare, not waited
            _discard(task)
            if waited:
                return None
        return None

    def _refill(self, key: Hashable, shelf: _Shelf[W]) -> None:
        """A kind of command earns one spare with each use, so that one used once costs little."""
        while self._shelves.get(key) is shelf and len(shelf.spares) < min(self._size, shelf.demand):
            if self.waiting >= self._total:
                oldest = next(other for other in self._shelves.values() if other.spares)
                if oldest is shelf:
                    return
                _discard(oldest.spares.pop())
            try:
                shelf.spares.append(self._tasks.spawn(shelf.make(), "start a spare"))
            except NoCapacity:
                return
            shelf.spares[-1].add_done_callback(functools.partial(self._started, shelf))

    def _started(self, shelf: _Shelf[W], task: asyncio.Future[W]) -> None:
        if task in shelf.spares and (not (spare := _ready(task)) or spare.id in self._changed):
            shelf.spares.remove(task)
            _discard(task)


def _ready(task: asyncio.Future[W]) -> W | None:
    return task.result() if task.done() and not task.cancelled() and not task.exception() else None


def _discard(task: asyncio.Future[W]) -> None:
    """One that is still starting is left to finish: Docker would go on creating it after a cancelled call."""
    if not task.done():
        task.add_done_callback(_discard)
    elif spare := _ready(task):
        spare.close()
