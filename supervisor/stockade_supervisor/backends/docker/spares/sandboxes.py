"""Keeps whole sandboxes waiting, each for its one caller."""

import contextlib
import functools
import time
from collections.abc import AsyncIterator, Coroutine
from dataclasses import dataclass
from typing import Any, Self

from stockade import config
from stockade.errors import StockadeError
from stockade.plan.run import Workplace
from stockade_supervisor.backends.docker.execs.execs import DockerExecs
from stockade_supervisor.backends.docker.execs.process import ExecProcess
from stockade_supervisor.backends.docker.network.allocator import Allocator
from stockade_supervisor.backends.docker.network.gate import GateOf
from stockade_supervisor.backends.docker.sandboxes.converge import Converger
from stockade_supervisor.backends.docker.sandboxes.drift import compare
from stockade_supervisor.backends.docker.sandboxes.observation import Observer
from stockade_supervisor.backends.docker.sandboxes.placement import NAME, Placed, placement_of
from stockade_supervisor.backends.docker.spares import waiting
from stockade_supervisor.backends.docker.spares.kinds import Kind, kind_of, mounted_files
from stockade_supervisor.backends.docker.spares.marks import SpareMarks
from stockade_supervisor.backends.docker.storage.volumes import Storage
from stockade_supervisor.backends.optional import Spare
from stockade_supervisor.backends.shim.pool import Pool
from stockade_supervisor.backends.spare_room import Share, SpareRoom
from stockade_supervisor.records.record import ON_DEMAND, Record, Terms, random_name
from stockade_supervisor.records.store import Records, UnsavedRecords
from stockade_supervisor.tasks import Tasks
from stockade_supervisor.workspaces.pins import Moved, Pins


@dataclass(frozen=True)
class SpareParts:
    """What spare sandboxes are made, checked and removed with. The `converger` keeps its records in `unsaved`."""

    records: Records
    unsaved: UnsavedRecords
    converger: Converger
    allocator: Allocator
    storage: Storage
    observer: Observer
    execs: DockerExecs
    gate_of: GateOf
    marks: SpareMarks
    room: SpareRoom
    tasks: Tasks


class SpareSandbox:
    """A `Spare`, and the pool's `Waiting`."""

    def __init__(
        self, parts: SpareParts, box: Placed, first_shim: ExecProcess | None, pins: Pins, until: float
    ) -> None:
        self._parts, self._box, self._first_shim, self._pins, self._until = parts, box, first_shim, pins, until
        self.id = self.name = box.name
        self.placement = box.record.placement
        self._closed, self._marked = False, True

    @property
    def shim(self) -> Self:
        return self

    async def answers(self, seconds: float) -> bool:
        """Whether all of it runs, and is as planned."""
        if not waiting.has_time(self._until) or (self._first_shim and not await self._first_shim.shim.answers(seconds)):
            return False
        with contextlib.suppress(StockadeError):
            return not compare(self._box, await self._parts.observer.observe(self._box))
        return False

    async def hand_over(self, record: Record) -> None:
        parts, box = self._parts, Placed.of(record)
        parts.allocator.recorded(self.name)
        gate = parts.gate_of(box.claim, box.gate_id)
        gate.follow()
        await gate.set_deadline(time.time() + waiting.START_SECONDS)
        revision = gate.write_settings(box.spec, box.terms.extra_ca)
        await parts.marks.unmark(self.name)
        self._marked = False
        await gate.until_ready(revision)
        if self._first_shim:
            parts.execs.adopt(box, self._first_shim)
            self._first_shim = None

    def close(self) -> None:
        if self._closed:
            return
        self._closed, parts = True, self._parts
        self._pins.release()
        parts.room.release(self.name)
        if self._first_shim:
            self._first_shim.close()
        if self._marked and not parts.records.get(self.name):
            parts.tasks.spawn(parts.marks.remove(self.name), f"remove the spare {self.name}")


class DockerSpares:
    """The `Spares` of a Docker engine."""

    def __init__(self, parts: SpareParts, pool: Pool[SpareSandbox], settings: config.Pool) -> None:
        self._parts, self._pool, self._settings = parts, pool, settings
        self.runs_hold = parts.room.runs_hold

    @contextlib.asynccontextmanager
    async def offered(self, terms: Terms) -> AsyncIterator[Spare | None]:
        self._parts.room.trim()
        if not (self._settings.size and self._settings.sandboxes and (kind := kind_of(terms))):
            yield None
            return
        if taken := await self._pool.spare(kind.key, (kind.plan, kind.files), functools.partial(self._make, kind)):
            # It is about to count as a sandbox.
            self._parts.room.release(taken[0].name)
        with contextlib.closing(taken[0]) if taken else contextlib.nullcontext() as spare:
            yield spare
        self._pool.refill(kind.key, waiting.REFILL_SECONDS)

    def _make(self, kind: Kind) -> Coroutine[Any, Any, SpareSandbox]:
        name = random_name()
        self._parts.room.take(name, Share(1, kind.terms.spec.limits.memory, self._pool.discard))
        return self._started(name, kind)

    async def _started(self, name: str, kind: Kind) -> SpareSandbox:
        parts = self._parts
        async with contextlib.AsyncExitStack() as on_failure:
            on_failure.callback(parts.room.release, name)
            pins = Pins(Workplace(files=kind.files))
            on_failure.callback(pins.release)
            await parts.allocator.claim_unrecorded(
                name, ON_DEMAND, networked=kind.networked, give_way=self._pool.discard
            )
            on_failure.push_async_callback(parts.marks.remove, name)
            await parts.marks.mark(name)
            box = await self._converged(name, kind.terms)
            if mounted_files(kind.terms.spec) != kind.files:
                raise Moved
            if first_shim := await parts.execs.early_shim(box):
                on_failure.callback(first_shim.close)
            await parts.gate_of(box.claim, None).set_deadline(until := waiting.deadline(self._settings))
            on_failure.pop_all()
        return SpareSandbox(parts, box, first_shim, pins, until)

    async def _converged(self, name: str, terms: Terms) -> Placed:
        parts, held = self._parts, self._parts.allocator.unrecorded
        claim = await parts.allocator.make_networks(held[name], lambda new: held.update({name: new}))
        deadline = time.time() + waiting.START_SECONDS
        record = parts.unsaved.save(
            Record(name, ON_DEMAND, NAME, placement_of(claim), admitted=terms, deadline=deadline)
        )
        try:
            await parts.storage.create_data(Placed.of(record))
            return await parts.converger.converge(Placed.of(record), None, new_ttl=False)
        finally:
            parts.unsaved.delete(name)
