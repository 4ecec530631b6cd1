"""Sandboxes on one Kubernetes cluster."""

import contextlib
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from stockade.client.wire import Frame
from stockade.errors import Conflict, Refused, StockadeError
from stockade.host.home import Home
from stockade.outcomes import Isolation
from stockade.plan.program import is_idle
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.copying.programs import kept_volumes
from stockade_supervisor.backends.kubernetes import lacking
from stockade_supervisor.backends.kubernetes.api.client import Json
from stockade_supervisor.backends.kubernetes.cluster import Cluster
from stockade_supervisor.backends.kubernetes.execs.execs import PodExecs
from stockade_supervisor.backends.kubernetes.images.catalogue import ClusterImages
from stockade_supervisor.backends.kubernetes.links.contacts import Contacts
from stockade_supervisor.backends.kubernetes.pods.naming import sandbox_of
from stockade_supervisor.backends.kubernetes.sandboxes.converge import Converger
from stockade_supervisor.backends.kubernetes.sandboxes.files import ClaimFiles
from stockade_supervisor.backends.kubernetes.sandboxes.logs import read_log
from stockade_supervisor.backends.kubernetes.sandboxes.observation import Observer
from stockade_supervisor.backends.kubernetes.sandboxes.placement import NAME, Placed, latest, placement_of
from stockade_supervisor.backends.kubernetes.sandboxes.strays import Strays
from stockade_supervisor.backends.kubernetes.sandboxes.volumes import Volumes
from stockade_supervisor.backends.kubernetes.verify.verifier import Verifier
from stockade_supervisor.backends.status import Layout, Status
from stockade_supervisor.files import gates_folder
from stockade_supervisor.records.record import Placement, Record
from stockade_supervisor.records.store import Records


class ClusterBackend:
    """The `Backend` of a cluster. `base.py` has each method's contract."""

    name = NAME
    isolation = Isolation.KUBERNETES

    def __init__(
        self,
        cluster: Cluster,
        home: Home,
        records: Records,
        images: ClusterImages,
        contacts: Contacts,
        volumes: Volumes,
        observer: Observer,
        converger: Converger,
        strays: Strays,
        execs: PodExecs,
        files: ClaimFiles,
        verifier: Verifier,
    ) -> None:
        self.address = cluster.address
        self._cluster, self._folder, self._records, self._images = cluster, gates_folder(home), records, images
        self._contacts, self._volumes, self._converger, self._strays = contacts, volumes, converger, strays
        self._reserved: set[str] = set()
        self.exec, self.reap, self.exec_on_data, self.verify = execs.exec, execs.reap, files.exec, verifier.verify
        self.observe, self.gate = observer.observe, contacts.gate
        self.find_unknown, self.clear_strays = strays.find_unknown, strays.look

    @property
    def problem(self) -> str | None:
        return self._cluster.problem

    async def preflight(self, name: str, spec: SandboxSpec, homes: tuple[str, ...]) -> None:
        if lack := lacking.of_sandbox(spec):
            raise Refused(lack)
        await self._cluster.require_current()
        await self._volumes.check_size(name, spec.limits.disk)
        await self._images.require_program(spec)

    def choose_ports(self, name: str, spec: SandboxSpec) -> SandboxSpec:
        return spec

    async def check_room(self) -> None:
        """The scheduler and the quota say, when the pod is made."""

    @contextlib.asynccontextmanager
    async def reserve(self, name: str, owner: str, *, networked: bool) -> AsyncIterator[Placement]:
        # Each object's name holds its home's id, so another home cannot be in the way.
        await self.find_unknown(name)
        if name in self._reserved or self._records.get(name):
            raise Conflict(f"The name {name} is taken. Choose another.")
        self._reserved.add(name)
        try:
            yield placement_of(self._cluster.home_id, self._folder / name, networked=networked)
        except BaseException:
            self._reserved.discard(name)
            raise

    async def create(self, record: Record) -> None:
        await self._volumes.create(Placed.of(record))

    async def make_way(self, record: Record) -> None:
        await self._cluster.require_current()

    async def converge(self, record: Record, seen: Status | None = None, *, new_ttl: bool = False) -> Record:
        box = latest(self._records, record)
        return (await self._converger.converge(box, seen or await self.observe(box.record), new_ttl=new_ttl)).record

    async def is_running(self, record: Record) -> bool:
        return (await self.observe(record)).agent_alive

    def is_gone(self, record: Record) -> bool:
        return bool((contact := self._contacts.of(record)) and (contact.ended or contact.state.exit))

    async def terminate(self, record: Record) -> None:
        with contextlib.suppress(Conflict):
            if contact := self._contacts.of(record):
                await (await contact.linked()).tell("terminate")

    async def halt(self, record: Record, grace: float = 0) -> float | None:
        return await self._converger.halt(latest(self._records, record), grace)

    async def remove(self, record: Record) -> None:
        gate = self.gate(record)
        with contextlib.suppress(StockadeError):
            gate.open()
        await self._converger.clear(latest(self._records, record))
        gate.close()
        self._reserved.discard(record.name)

    async def has_data(self, name: str) -> bool:
        return await self._volumes.find(name) is not None

    async def purge(self, name: str) -> bool:
        return await self._volumes.remove(name)

    def layout(self, record: Record) -> Layout:
        made = (box := latest(self._records, record)).plan()
        return Layout(
            home=made.agent.env.get("HOME"),
            kept=tuple(mount.target for mount in kept_volumes(made)),
            only_waits=is_idle((*made.agent.entrypoint, *made.agent.command)),
            own_image=record.terms.agent_image.id == self._images.own_agent.id,
            notices=(*made.notices, *box.remarks),
        )

    def names(self, record: Record) -> dict[str, str | None]:
        box = Placed.of(record)
        absent = dict.fromkeys(("timer", "network", "outer_network"))
        return {"container": box.pod_name, "gate": box.pod_name, **absent, "volume": box.volume_name}

    def logs(
        self, record: Record, *, gate: bool = False, follow: bool = False, tail: int | None = None
    ) -> AsyncIterator[tuple[Frame, bytes]]:
        return read_log(self._cluster, Placed.of(record), gate=gate, follow=follow, tail=tail)

    async def changes(self, changed: Callable[[str], object], missed: Callable[[], object]) -> None:
        def heard(found: Json) -> None:
            if (name := sandbox_of(found)) and self._records.get(name):
                changed(name)

        self._contacts.on_change = changed
        for cache in (self._cluster.pods, self._cluster.claims):
            cache.on_change.append(heard)
            cache.on_listed.append(missed)
        await self._strays.look_for_ever()

    async def origins(self, *, search: bool) -> list[Path]:
        return [Placed.of(record).folder.parent.parent for record in self._records.all()]

    def relocated(self, record: Record) -> Record:
        claim = {**record.placement["claim"], "folder": str(self._folder / record.name)}
        return record if claim == record.placement["claim"] else Placed.of(record).moved(claim=claim)
