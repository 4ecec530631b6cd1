"""Finds what carries this home's label and belongs to nothing: orphans, look-alikes and the remains of runs."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Mapping

import structlog

from stockade.errors import EngineUnavailable, StockadeError
from stockade.outcomes import State
from stockade.plan import HOME_LABEL, ROLE_LABEL, SANDBOX_LABEL
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.seen import Listed, SeenNetwork
from stockade_supervisor.backends.docker.helpers.launcher import Helpers
from stockade_supervisor.backends.docker.network.allocator import RUN_PREFIX, Allocator
from stockade_supervisor.backends.docker.sandboxes.placement import ROLES, Placed
from stockade_supervisor.backends.docker.sandboxes.recovery import Recovery
from stockade_supervisor.backends.docker.spares.marks import SpareMarks
from stockade_supervisor.backends.status import Drift, Kind
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Note, Records
from stockade_supervisor.tasks import Tasks

log = structlog.get_logger()
MONITORING_ROLE = "monitoring"
"""Objects whose role begins so belong to `stockade monitoring`, and are left alone."""
_TRANSIENT_ROLES = ("run", "helper")


class Strays:
    """It removes them, or with `report_only` journals them."""

    def __init__(
        self,
        engine: Engine,
        records: Records,
        tasks: Tasks,
        helpers: Helpers,
        allocator: Allocator,
        recovery: Recovery,
        marks: SpareMarks,
        home_id: str,
        *,
        report_only: bool,
    ) -> None:
        self._engine, self._records, self._tasks, self._helpers = engine, records, tasks, helpers
        self._allocator, self._recovery, self._marks = allocator, recovery, marks
        self._labels, self._report_only = {HOME_LABEL: home_id}, report_only
        self._wanted = asyncio.Event()
        self._reported: set[str] = set()
        self._clearing: set[str] = set()

    def look(self) -> None:
        """Soon. Calls before that look merge."""
        self._wanted.set()

    async def look_for_ever(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            try:
                await self._clear()
            except EngineUnavailable:
                pass
            except StockadeError as error:
                log.warning("cannot clear strays", error=str(error))

    async def _clear(self) -> None:
        """Each stray gets a task of its own, so that one that cannot be removed holds up no other."""
        for listed in await self._engine.containers.labelled(self._labels):
            if self._is_stray(listed):
                self._spawn(listed.id, listed.labels, functools.partial(self._clear_container, listed))
        for network in await self._engine.networks.labelled(self._labels):
            if self._is_stray_network(network):
                self._spawn(network.id, network.labels, functools.partial(self._clear_network, network))
        await self._marks.clear_all_left()

    def _spawn(self, ref: str, labels: Mapping[str, str], clear: Callable[[], Awaitable[None]]) -> None:
        async def job() -> None:
            try:
                # Whoever holds the lock may have made the object, and not yet recorded it.
                async with self._records.lock(labels.get(SANDBOX_LABEL) or ref):
                    if not await self._marks.clear_if_left(name := labels.get(SANDBOX_LABEL, "")):
                        await self._recovery.find_unknown(name)
                        await clear()
            finally:
                self._clearing.discard(ref)

        if ref not in self._clearing:
            self._clearing.add(ref)
            self._tasks.spawn(job(), f"clear stray {ref[:12]}")

    async def clear_beside(self, record: Record) -> None:
        """Before a repair, which a look-alike with the sandbox's ports would hinder. The caller holds the lock."""
        labels = self._labels | {SANDBOX_LABEL: record.name}
        for listed in await self._engine.containers.labelled(labels):
            if self._is_stray(listed):
                await self._clear_container(listed)

    def _is_claimed(self, name: str) -> bool:
        return name in self._allocator.unrecorded or self._records.get(name) is not None

    def _is_stray(self, listed: Listed) -> bool:
        name, role = listed.labels.get(SANDBOX_LABEL, ""), listed.labels.get(ROLE_LABEL, "")
        if listed.name in self._helpers.in_use or name in self._allocator.unrecorded or listed.status == "removing":
            return False
        record = self._records.get(name)
        if record is None:
            return not role.startswith(MONITORING_ROLE)
        box = Placed.of(record)
        if record.state is State.SET_ASIDE or listed.id in (*box.container_ids, *box.declared_ids):
            return False
        # Pulumi deletes a timer that is no longer needed last of all, and only in an update that succeeds.
        if listed.name == box.claim.docker_name("timer") and listed.status == "exited" and not box.timer_id:
            return record.on_demand
        # Pulumi makes its containers under the planned names, and leaves them for the supervisor to start.
        planned = listed.name in map(box.claim.docker_name, ROLES)
        return not (planned and listed.status == "created")

    async def _clear_container(self, listed: Listed) -> None:
        name = listed.labels.get(SANDBOX_LABEL, "")
        seen = await self._engine.containers.inspect(listed.id)
        if seen is None or not self._is_stray(listed._replace(status=seen.status)):
            return
        if listed.labels.get(ROLE_LABEL) in _TRANSIENT_ROLES:
            # A command without a timekeeper must end, also where drift is only reported.
            await self._engine.containers.remove(listed.id)
            return
        drift = Drift(Kind.LOOK_ALIKE if self._is_claimed(name) else Kind.ORPHAN, "container", None, listed.name)
        await self._remove(listed.id, name, drift, self._engine.containers.remove)

    def _is_stray_network(self, network: SeenNetwork) -> bool:
        name = network.labels.get(SANDBOX_LABEL, "")
        if name in self._allocator.unrecorded or network.labels.get(ROLE_LABEL, "").startswith(MONITORING_ROLE):
            return False
        record = self._records.get(name)
        if record and record.state is State.SET_ASIDE:
            return False
        return record is None or network.name not in map(Placed.of(record).claim.docker_name, ("inner", "outer"))

    async def _clear_network(self, network: SeenNetwork) -> None:
        networks = self._engine.networks
        if await networks.inspect(network.id) and self._is_stray_network(network):
            drift = Drift(Kind.ORPHAN, "network", None, network.name)
            await self._remove(network.id, network.labels.get(SANDBOX_LABEL, ""), drift, networks.remove)

    async def _remove(self, ref: str, name: str, drift: Drift, remove: Callable[[str], Awaitable[bool]]) -> None:
        records = self._records
        if name.startswith(RUN_PREFIX):
            await remove(ref)
            return
        if ref not in self._reported:
            records.report(name or None, Note("drift.detected", drift._asdict()))
            self._reported.add(ref)
        if not self._report_only:
            await remove(ref)
            self._reported.discard(ref)
            records.report(name or None, Note("drift.repaired", drift._asdict()))
