"""Keeps containers waiting behind gates of their own, each for one run that may reach some hosts."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Coroutine, Hashable
from dataclasses import dataclass
from typing import Any, Self

from stockade import config
from stockade.errors import StockadeError
from stockade.plan import Container, Image
from stockade.spec.run import RunSpec
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.seen import UPDATABLE_FIELDS
from stockade_supervisor.backends.docker.runs.gate import RunGate, RunGates, new_name
from stockade_supervisor.backends.docker.runs.process import RunProcess
from stockade_supervisor.backends.docker.spares import waiting
from stockade_supervisor.backends.shim.pool import Pool
from stockade_supervisor.backends.spare_room import Share, SpareRoom

_CHANGEABLE = UPDATABLE_FIELDS | {"cpu_quota"}

Fill = Callable[[RunGate], Awaitable[tuple[Container, RunProcess]]]
"""Starts a waiting container behind a gate, and returns it with its plan."""


@dataclass
class GatedSpare:
    """The pool's `Waiting`."""

    id: str
    gate: RunGate
    planned: Container
    process: RunProcess
    until: float
    engine: Engine
    discard: Callable[[Self], None]

    @property
    def shim(self) -> Self:
        return self

    async def answers(self, seconds: float) -> bool:
        """Whether both containers run as planned, with nothing else on the inner network."""
        if not (waiting.has_time(self.until) and await self.process.shim.answers(seconds)):
            return False
        with contextlib.suppress(StockadeError):
            checks = self._runs(self.gate.id, self.gate.planned), self._runs(self.process.id, self.planned)
            return all(await asyncio.gather(*checks, self._is_alone()))
        return False

    def close(self) -> None:
        self.discard(self)

    async def _runs(self, ref: str, planned: Container) -> bool:
        seen = await self.engine.containers.inspect(ref)
        if not (seen and seen.status == "running" and seen.networks == planned.networks):
            return False
        return not any(each.field in _CHANGEABLE for each in seen.differences(planned))

    async def _is_alone(self) -> bool:
        seen = await self.engine.networks.inspect((inner := self.gate.inner).name)
        return bool(seen and seen.members.keys() == {self.gate.id, self.process.id} and not seen.differences(inner))


class GatedSpares:
    """Their gates let nothing through while they wait."""

    def __init__(
        self, engine: Engine, gates: RunGates, pool: Pool[GatedSpare], room: SpareRoom, settings: config.Pool
    ) -> None:
        self._engine, self._gates, self._pool, self._room, self._settings = engine, gates, pool, room, settings

    async def take(
        self, key: Hashable, version: object, spec: RunSpec, image: Image, fill: Fill
    ) -> tuple[GatedSpare, bool] | None:
        """As `Pool.spare`. `image` is the gate's."""
        make = functools.partial(self._make, image, spec.resolvers, spec.memory, fill)
        if taken := await self._pool.spare((key, spec.resolvers), (version, image), make):
            self._room.release(taken[0].id)
        return taken

    def refill(self, key: Hashable, spec: RunSpec) -> None:
        """Call when the run has begun."""
        self._pool.refill((key, spec.resolvers), waiting.REFILL_SECONDS)

    def _make(
        self, image: Image, resolvers: tuple[str, ...], memory: int, fill: Fill
    ) -> Coroutine[Any, Any, GatedSpare]:
        self._room.take(name := new_name(), Share(0, memory, self._pool.discard))
        return self._started(name, image, resolvers, fill)

    async def _started(self, name: str, image: Image, resolvers: tuple[str, ...], fill: Fill) -> GatedSpare:
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._room.release, name)
            gate = await self._gates.start(name, image, resolvers, self._pool.discard)
            on_failure.callback(self._gates.take_down, gate, None)
            planned, process = await fill(gate)
            on_failure.callback(process.close)
            await self._gates.set_deadline(gate, until := waiting.deadline(self._settings))
            on_failure.pop_all()
        return GatedSpare(name, gate, planned, process, until, self._engine, self._discard)

    def _discard(self, spare: GatedSpare) -> None:
        self._room.release(spare.id)
        self._gates.take_down(spare.gate, spare.process.close())
