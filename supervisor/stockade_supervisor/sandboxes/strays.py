"""Finds what carries this home's label and belongs to nothing: orphans, look-alikes and the remains of runs."""

import contextlib
from collections.abc import Awaitable, Callable

from stockade.plan import ROLE_LABEL, SANDBOX_LABEL
from stockade_supervisor.engine.seen import Listed
from stockade_supervisor.journal import JournalUnavailable
from stockade_supervisor.sandboxes.claims import RUN_PREFIX
from stockade_supervisor.sandboxes.drift import Drift, Kind
from stockade_supervisor.sandboxes.records import Record
from stockade_supervisor.services import Services

MONITORING_ROLE = "monitoring"
"""Objects whose role begins so belong to `stockade monitoring`, and are left alone."""
_TRANSIENT_ROLES = ("run", "helper")


class Strays:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._reported: set[str] = set()

    async def clear(self) -> None:
        services = self._services
        for listed in await services.engine.containers.labelled(services.labels):
            name = listed.labels.get(SANDBOX_LABEL, "")
            lock = services.records.lock(name)
            # Whoever holds the lock may have made this container and not yet recorded it.
            if self._is_stray(listed) and not lock.locked():
                async with lock:
                    await self._clear_container(listed)
        for network in await services.engine.networks.labelled(services.labels):
            name = network.labels.get(SANDBOX_LABEL, "")
            if not self._is_claimed(name) and not network.labels.get(ROLE_LABEL, "").startswith(MONITORING_ROLE):
                drift = Drift(Kind.ORPHAN, "network", None, network.name)
                await self._remove(network.id, name, drift, services.engine.networks.remove)

    async def clear_beside(self, record: Record) -> None:
        """Before a repair, which a look-alike with the sandbox's ports would hinder. The caller holds the lock."""
        labels = self._services.labels | {SANDBOX_LABEL: record.name}
        for listed in await self._services.engine.containers.labelled(labels):
            if self._is_stray(listed):
                await self._clear_container(listed)

    def _is_claimed(self, name: str) -> bool:
        return name in self._services.run_claims or self._services.records.get(name) is not None

    def _is_stray(self, listed: Listed) -> bool:
        services = self._services
        name, role = listed.labels.get(SANDBOX_LABEL, ""), listed.labels.get(ROLE_LABEL, "")
        if listed.name in services.transients or name in services.run_claims or listed.status == "removing":
            return False
        record = services.records.get(name)
        if record is None:
            return not role.startswith(MONITORING_ROLE)
        if listed.id in (record.gate_id, record.agent_id, *record.declared_ids):
            return False
        # Pulumi makes its containers under the planned names, and leaves them for the supervisor to start.
        planned = listed.name in (record.claim.docker_name("gate"), record.claim.docker_name("agent"))
        return not (planned and listed.status == "created")

    async def _clear_container(self, listed: Listed) -> None:
        services = self._services
        name = listed.labels.get(SANDBOX_LABEL, "")
        seen = await services.engine.containers.inspect(listed.id)
        if seen is None or not self._is_stray(listed._replace(status=seen.status)):
            return
        if listed.labels.get(ROLE_LABEL) in _TRANSIENT_ROLES:
            # A command without a timekeeper must end, also where drift is only reported.
            await services.engine.containers.remove(listed.id)
            return
        drift = Drift(Kind.LOOK_ALIKE if self._is_claimed(name) else Kind.ORPHAN, "container", None, listed.name)
        await self._remove(listed.id, name, drift, services.engine.containers.remove)

    async def _remove(self, ref: str, name: str, drift: Drift, remove: Callable[[str], Awaitable[bool]]) -> None:
        journal = self._services.journal
        if name.startswith(RUN_PREFIX):
            await remove(ref)
            return
        if ref not in self._reported:
            with contextlib.suppress(JournalUnavailable):
                journal.record("drift.detected", sandbox=name or None, **drift._asdict())
                self._reported.add(ref)
        if self._services.config.drift == "repair":
            await remove(ref)
            self._reported.discard(ref)
            journal.record("drift.repaired", sandbox=name or None, **drift._asdict())
