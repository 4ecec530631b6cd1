"""Puts the Kubernetes backend's own parts together, for the supervisor's wiring."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any, get_args

from stockade.config import Config
from stockade.errors import Refused
from stockade.host.home import Home
from stockade.spec.cluster import Kubernetes
from stockade.spec.run import Runtime
from stockade_supervisor.backends.base import Runner
from stockade_supervisor.backends.decisions import DecisionLog
from stockade_supervisor.backends.kubernetes import lacking
from stockade_supervisor.backends.kubernetes.backend import ClusterBackend
from stockade_supervisor.backends.kubernetes.cluster import CLAIMS, Cluster
from stockade_supervisor.backends.kubernetes.execs.execs import PodExecs
from stockade_supervisor.backends.kubernetes.execs.forwarder import PodForwarder
from stockade_supervisor.backends.kubernetes.images.catalogue import ClusterImages
from stockade_supervisor.backends.kubernetes.links.contacts import Contacts
from stockade_supervisor.backends.kubernetes.meter import PodMeter
from stockade_supervisor.backends.kubernetes.pods.pid_limits import PidLimits
from stockade_supervisor.backends.kubernetes.pods.rendering import Renderer
from stockade_supervisor.backends.kubernetes.pods.transient import TransientPod, TransientPods
from stockade_supervisor.backends.kubernetes.runner import PodRunner
from stockade_supervisor.backends.kubernetes.sandboxes.converge import Converger
from stockade_supervisor.backends.kubernetes.sandboxes.files import ClaimFiles
from stockade_supervisor.backends.kubernetes.sandboxes.leases import ClusterLeases
from stockade_supervisor.backends.kubernetes.sandboxes.observation import Observer
from stockade_supervisor.backends.kubernetes.sandboxes.placement import NAME, Placed
from stockade_supervisor.backends.kubernetes.sandboxes.strays import Strays
from stockade_supervisor.backends.kubernetes.sandboxes.volumes import Volumes
from stockade_supervisor.backends.kubernetes.verify.reach import Canaries
from stockade_supervisor.backends.kubernetes.verify.verifier import Verifier
from stockade_supervisor.backends.shim.pool import Pool
from stockade_supervisor.files import gates_folder
from stockade_supervisor.journal import Journal
from stockade_supervisor.records.store import Records
from stockade_supervisor.tasks import Tasks, cancel
from stockade_supervisor.vault import Vault
from stockade_supervisor.workspaces.baselines import Baselines

_FIRST_ANSWER_SECONDS = 5.0


class OnCluster:
    """One implementation of each protocol of the seam, in one namespace. `own` are Stockade's two images."""

    def __init__(
        self,
        home: Home,
        config: Config,
        settings: Kubernetes,
        own: tuple[str, str],
        journal: Journal,
        records: Records,
        vault: Vault,
        decisions: DecisionLog,
        tasks: Tasks,
    ) -> None:
        self._cluster = cluster = Cluster(home, settings)
        self._contacts = contacts = Contacts(cluster, records, vault, decisions)
        self._journal, self._records, self._tasks = journal, records, tasks
        renderer, volumes, limits = Renderer(config, settings, own), Volumes(cluster), PidLimits()
        pods = TransientPods(cluster, renderer, tasks)
        runs: Pool[TransientPod] = Pool(tasks, size=config.pool.size, total=config.pool.total, idle=config.pool.idle)
        self.pools: dict[str, Pool[Any]] = {"run": runs}

        self.images = ClusterImages(cluster, pods, journal, *own)
        self.detacher = PodExecs(cluster, contacts, tasks)
        self.forwarder = PodForwarder(self.detacher)
        self.snapshots = files = ClaimFiles(cluster, pods, volumes, Baselines(home), records, own[0])
        observer = Observer(cluster, contacts, volumes, records)
        self.backend = ClusterBackend(
            cluster,
            home,
            records,
            self.images,
            contacts,
            volumes,
            observer,
            Converger(cluster, renderer, contacts, volumes, files, limits, records, vault),
            Strays(cluster, pods, records, gates_folder(home), report_only=config.drift == "report"),
            self.detacher,
            files,
            Verifier(observer, contacts, Canaries(cluster, renderer, pods, own[0]), records),
        )
        self.leases, self.stock, self.meter = ClusterLeases(volumes), volumes, PodMeter(contacts, records, home)
        self.freezer, self.backups = lacking.NoFreezer(), lacking.NoBackups()
        runner = PodRunner(cluster, self.images, pods, runs, limits, home, vault, decisions)
        self.runners: dict[str, Runner] = dict.fromkeys((NAME, *get_args(Runtime)), runner)
        self.close_leftovers = runner.close_leftovers

    @contextlib.asynccontextmanager
    async def watching(self, stop_seconds: float) -> AsyncIterator[None]:
        """Raises Refused if the home's sandboxes are on another cluster. It changes nothing there."""
        cluster = self._cluster
        following = asyncio.create_task(cluster.follow(), name="watch the cluster")
        try:
            await self._require_same_place()
            await cluster.pods.changed.until(lambda: cluster.pods.has_tried, _FIRST_ANSWER_SECONDS)
            yield
        finally:
            self.pools["run"].drain(everything=True)
            await self.forwarder.close()
            await self._tasks.finish(stop_seconds)
            await self._contacts.close()
            await cancel(following)
            await cluster.api.aclose()

    async def call_pods(self) -> None:
        """All at once, so that the records are then taken up with what each gate knows."""
        contacts = [contact for record in self._records.all() if (contact := self._contacts.of(record))]
        if not self._cluster.pods.problem:
            await asyncio.gather(*(each.linked(_FIRST_ANSWER_SECONDS) for each in contacts), return_exceptions=True)

    async def _require_same_place(self) -> None:
        """Any other would seem to have lost them all. The same cluster may well have a new address."""
        address, stored = self._cluster.address, self._journal.documents("home").get("cluster")
        if stored == address:
            return
        claims = [Placed.of(record).volume_name for record in self._records.all() if record.started_at]
        if stored and claims and not any([await self._cluster.api.get(f"{CLAIMS}/{name}") for name in claims[:10]]):
            raise Refused(
                f"This home's sandboxes are at {stored}, and {address} has none of them. Set kubernetes.context and "
                "namespace in config.yaml back, or use another STOCKADE_HOME."
            )
        self._journal.put("home", "cluster", address)
