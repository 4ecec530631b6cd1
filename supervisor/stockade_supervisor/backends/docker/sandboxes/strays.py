"""Finds what carries this home's label and belongs to nothing: orphans, look-alikes and the remains of runs."""

import functools
from collections.abc import Awaitable, Callable, Mapping

from stockade.outcomes import State
from stockade.plan import ROLE_LABEL, SANDBOX_LABEL
from stockade_supervisor.backends.docker.engine.seen import Listed, SeenNetwork
from stockade_supervisor.backends.docker.sandboxes import recovery
from stockade_supervisor.backends.docker.sandboxes.drift import Drift, Kind
from stockade_supervisor.records.store import ROLES, Note, Record
from stockade_supervisor.sandboxes.claims import RUN_PREFIX
from stockade_supervisor.services import Services

MONITORING_ROLE = "monitoring"
"""Objects whose role begins so belong to `stockade monitoring`, and are left alone."""
_TRANSIENT_ROLES = ("run", "helper")


class Strays:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._reported: set[str] = set()
        self._clearing: set[str] = set()

    async def clear(self) -> None:
        """Each stray gets a task of its own, so that one that cannot be removed holds up no other."""
        services = self._services
        for listed in await services.engine.containers.labelled(services.labels):
            if self._is_stray(listed):
                self._spawn(listed.id, listed.labels, functools.partial(self._clear_container, listed))
        for network in await services.engine.networks.labelled(services.labels):
            if self._is_stray_network(network):
                self._spawn(network.id, network.labels, functools.partial(self._clear_network, network))

    def _spawn(self, ref: str, labels: Mapping[str, str], clear: Callable[[], Awaitable[None]]) -> None:
        async def job() -> None:
            try:
                # Whoever holds the lock may have made the object, and not yet recorded it.
                async with self._services.records.lock(labels.get(SANDBOX_LABEL) or ref):
                    await recovery.if_unknown(self._services, labels.get(SANDBOX_LABEL, ""))
                    await clear()
            finally:
                self._clearing.discard(ref)

        if ref not in self._clearing:
            self._clearing.add(ref)
            self._services.tasks.spawn(job(), f"clear stray {ref[:12]}")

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
        if record.state is State.SET_ASIDE or listed.id in (*record.container_ids, *record.declared_ids):
            return False
        # Pulumi deletes a timer that is no longer needed last of all, and only in an update that succeeds.
        if listed.name == record.claim.docker_name("timer") and listed.status == "exited" and not record.timer_id:
            return record.on_demand
        # Pulumi makes its containers under the planned names, and leaves them for the supervisor to start.
        planned = listed.name in map(record.claim.docker_name, ROLES)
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

    def _is_stray_network(self, network: SeenNetwork) -> bool:
        name = network.labels.get(SANDBOX_LABEL, "")
        if name in self._services.run_claims or network.labels.get(ROLE_LABEL, "").startswith(MONITORING_ROLE):
            return False
        record = self._services.records.get(name)
        if record and record.state is State.SET_ASIDE:
            return False
        return record is None or network.name not in map(record.claim.docker_name, ("inner", "outer"))

    async def _clear_network(self, network: SeenNetwork) -> None:
        networks = self._services.engine.networks
        if await networks.inspect(network.id) and self._is_stray_network(network):
            drift = Drift(Kind.ORPHAN, "network", None, network.name)
            await self._remove(network.id, network.labels.get(SANDBOX_LABEL, ""), drift, networks.remove)

    async def _remove(self, ref: str, name: str, drift: Drift, remove: Callable[[str], Awaitable[bool]]) -> None:
        records = self._services.records
        if name.startswith(RUN_PREFIX):
            await remove(ref)
            return
        if ref not in self._reported:
            records.report(name or None, Note("drift.detected", drift._asdict()))
            self._reported.add(ref)
        if self._services.config.drift == "repair":
            await remove(ref)
            self._reported.discard(ref)
            records.report(name or None, Note("drift.repaired", drift._asdict()))
