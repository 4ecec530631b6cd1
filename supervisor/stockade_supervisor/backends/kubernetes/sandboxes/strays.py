"""Deals with pods that bear the home's label and belong to no record."""

import asyncio
import contextlib
from pathlib import Path

from stockade.errors import InvalidInput, StockadeError
from stockade.plan.cluster import object_name
from stockade.spec.sandbox import check_name
from stockade_supervisor.backends.kubernetes.cluster import Cluster
from stockade_supervisor.backends.kubernetes.pods import naming
from stockade_supervisor.backends.kubernetes.pods.seen import SeenPod
from stockade_supervisor.backends.kubernetes.pods.transient import TransientPods
from stockade_supervisor.backends.kubernetes.sandboxes.placement import NAME, placement_of
from stockade_supervisor.backends.status import Drift, Kind
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Note, Records

_UNKNOWN = "The cluster has its pod, and the home has no record of it."
_TRANSIENT = ("run", "helper", "canary")
_ANSWER_SECONDS = 5.0


class Strays:
    """It goes by the watch, so it calls the API only when there is something to delete."""

    def __init__(
        self, cluster: Cluster, pods: TransientPods, records: Records, folder: Path, *, report_only: bool
    ) -> None:
        self._cluster, self._pods, self._records, self._folder = cluster, pods, records, folder
        self._report_only = report_only
        self._reported: set[str] = set()
        self._wanted = asyncio.Event()
        self.look = self._wanted.set

    async def look_for_ever(self) -> None:
        while True:
            await self._wanted.wait()
            self._wanted.clear()
            with contextlib.suppress(StockadeError):
                await self._clear()

    async def find_unknown(self, name: str | None = None) -> None:
        """As `Backend.find_unknown`."""
        if name is not None:
            await self._cluster.require_current()
        # If the cluster is slow, the sweep sees to the rest.
        elif not await self._cluster.pods.changed.until(lambda: not self._cluster.pods.problem, _ANSWER_SECONDS):
            return
        for pod in list(map(SeenPod, self._cluster.pods.objects.values())):
            sandbox = self._sandbox_of(pod)
            if not sandbox or name not in (None, sandbox) or self._records.get(sandbox) or pod.is_leaving:
                continue
            # Whoever else holds the lock is making or removing it.
            if name or not self._records.lock(sandbox).locked():
                placement = placement_of(self._cluster.home_id, self._folder / sandbox, networked=False)
                self._records.set_aside(Record(sandbox, "unknown", NAME, placement), _UNKNOWN)

    def _sandbox_of(self, pod: SeenPod) -> str | None:
        with contextlib.suppress(InvalidInput):
            if pod.name == object_name(self._cluster.home_id, name := check_name(naming.sandbox_of(pod.raw)), "agent"):
                return name
        return None

    async def _clear(self) -> None:
        await self._cluster.require_current()
        await self.find_unknown()
        pods = [SeenPod(found) for found in self._cluster.pods.objects.values()]
        self._reported &= {pod.uid for pod in pods}
        for pod in pods:
            if pod.is_leaving or pod.name in self._pods.owned or self._sandbox_of(pod):
                continue
            if naming.role_of(pod.raw) in _TRANSIENT:
                await self._cluster.api.delete(f"pods/{pod.name}", pod.uid)
            else:
                await self._remove_look_alike(pod)

    async def _remove_look_alike(self, pod: SeenPod) -> None:
        drift = Drift(Kind.LOOK_ALIKE, "pod", None, pod.name)._asdict()
        if pod.uid not in self._reported:
            self._reported.add(pod.uid)
            self._records.report(None, Note("drift.detected", drift))
        if not self._report_only and await self._cluster.api.delete(f"pods/{pod.name}", pod.uid):
            self._records.report(None, Note("drift.repaired", drift))
