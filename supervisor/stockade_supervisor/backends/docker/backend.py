"""Sandboxes on one Docker engine."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

import psutil

from stockade.client.wire import Frame
from stockade.errors import Conflict, Refused
from stockade.outcomes import Isolation, State
from stockade.plan.program import is_idle
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.copying.programs import kept_volumes
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.execs.execs import DockerExecs
from stockade_supervisor.backends.docker.execs.on_data import DataExecs
from stockade_supervisor.backends.docker.images.store import own_reference
from stockade_supervisor.backends.docker.network.allocator import Allocator
from stockade_supervisor.backends.docker.network.gate import FolderGate, GateOf
from stockade_supervisor.backends.docker.network.ports import check_ports, choose_ports
from stockade_supervisor.backends.docker.sandboxes.converge import Converger
from stockade_supervisor.backends.docker.sandboxes.events import EngineEvents
from stockade_supervisor.backends.docker.sandboxes.halting import halt
from stockade_supervisor.backends.docker.sandboxes.observation import Observation, Observer, container
from stockade_supervisor.backends.docker.sandboxes.placement import NAME, Placed, placement_of, store
from stockade_supervisor.backends.docker.sandboxes.recovery import Recovery
from stockade_supervisor.backends.docker.sandboxes.status import ran_out_of_memory, status_of
from stockade_supervisor.backends.docker.sandboxes.strays import Strays
from stockade_supervisor.backends.docker.storage import quota
from stockade_supervisor.backends.docker.storage.volumes import Storage
from stockade_supervisor.backends.docker.verify.verifier import Verifier
from stockade_supervisor.backends.status import Layout, Status
from stockade_supervisor.capacity import check_disk
from stockade_supervisor.records.record import Placement, Record
from stockade_supervisor.records.store import Records
from stockade_supervisor.workspaces.mount_rules import MountRules


class DockerBackend:
    """The `Backend` of a Docker engine on this host. `base.py` has each method's contract."""

    name = NAME
    isolation = Isolation.DOCKER

    def __init__(
        self,
        engine: Engine,
        records: Records,
        mount_rules: MountRules,
        gate_of: GateOf,
        allocator: Allocator,
        storage: Storage,
        observer: Observer,
        converger: Converger,
        recovery: Recovery,
        strays: Strays,
        events: EngineEvents,
        execs: DockerExecs,
        data_execs: DataExecs,
        verifier: Verifier,
    ) -> None:
        self.address = engine.url
        self._engine, self._records, self._mount_rules, self._gate_of = engine, records, mount_rules, gate_of
        self._allocator, self._storage, self._observer, self._converger = allocator, storage, observer, converger
        self._recovery, self._strays, self._events = recovery, strays, events
        self._agent_pids: dict[str, int] = {}
        self.exec, self.reap, self.exec_on_data, self.verify = execs.exec, execs.reap, data_execs.exec, verifier.verify
        self.find_unknown, self.origins, self.relocated = recovery.find_unknown, recovery.origins, recovery.relocated
        self.clear_strays = strays.look

    @property
    def problem(self) -> str | None:
        return None if self._engine.known else "Docker does not answer."

    async def preflight(self, name: str, spec: SandboxSpec, homes: tuple[str, ...]) -> None:
        await self._engine.require_supported()
        if not self._records.get(name):
            await self._allocator.check_name(name)
        if obstacle := (await self._engine.host()).obstacle(spec.limits.memory, spec.limits.cpus):
            raise Refused(obstacle)
        self._mount_rules.check_mounts(spec, homes)
        check_ports(self._records, name, spec)
        await self._storage.check_quota(name, spec.limits.disk)

    def choose_ports(self, name: str, spec: SandboxSpec) -> SandboxSpec:
        return choose_ports(self._records, name, spec)

    async def check_room(self) -> None:
        check_disk(Path((await self._engine.host()).root))

    @contextlib.asynccontextmanager
    async def reserve(self, name: str, owner: str, *, networked: bool) -> AsyncIterator[Placement]:
        await self._allocator.check_name(name)
        claim = await self._allocator.claim(name, owner, networked=networked)
        try:
            yield placement_of(claim)
        except BaseException:
            self._allocator.release(name)
            raise

    async def create(self, record: Record) -> None:
        box = Placed.of(record)
        await self._allocator.make_networks(box.claim, lambda claim: store(self._records, box.name, claim=claim))
        await self._storage.create_data(box)

    async def make_way(self, record: Record) -> None:
        check_ports(self._records, record.name, record.spec)
        if record.state is State.SET_ASIDE:
            await self._recovery.remove_later_containers(Placed.of(record))

    async def converge(self, record: Record, seen: Status | None = None, *, new_ttl: bool = False) -> Record:
        if seen:
            await self._strays.clear_beside(record)
        evidence = seen.evidence if seen and isinstance(seen.evidence, Observation) else None
        box = await self._converger.converge(Placed.of(record), evidence, new_ttl=new_ttl)
        if box.record.paused:
            await self._engine.containers.pause(str(box.agent_id))
        return box.record

    async def observe(self, record: Record) -> Status:
        seen = await self._observer.observe(box := Placed.of(record))
        self._agent_pids[box.name] = seen.agent.pid if seen.agent else 0
        return status_of(box, seen, out_of_memory=await ran_out_of_memory(self._engine, seen.agent))

    async def is_running(self, record: Record) -> bool:
        agent = await container(self._engine, Placed.of(record).agent_id)
        self._agent_pids[record.name] = agent.pid if agent else 0
        return bool(agent and agent.alive)

    def is_gone(self, record: Record) -> bool:
        return bool(pid := self._agent_pids.get(record.name, 0)) and not psutil.pid_exists(pid)

    async def terminate(self, record: Record) -> None:
        agent = str(Placed.of(record).agent_id)
        if record.paused:
            await self._engine.containers.unpause(agent)
        await self._engine.containers.signal(agent, "TERM")

    async def halt(self, record: Record, grace: float = 0) -> float | None:
        agent = await halt(self._engine, self.gate(record), Placed.of(record), grace)
        return None if agent is None else time.time() if agent.alive else agent.finished_at

    async def remove(self, record: Record) -> None:
        name = record.name
        if Placed.of(record).claim.inner_subnet:
            # A gate that is asked to stop still writes the byte counts of its open tunnels.
            await self.halt(record)
        await self._allocator.remove_objects(name)
        await self._storage.remove_folders(name)
        await quota.let_go(name)
        self.gate(record).close()
        self._allocator.release(name)
        self._agent_pids.pop(name, None)

    async def has_data(self, name: str) -> bool:
        return await self._storage.data(name) is not None

    async def purge(self, name: str) -> bool:
        await self._storage.remove_folders(name)
        return await self._storage.remove_data(name)

    def gate(self, record: Record) -> FolderGate:
        box = Placed.of(record)
        return self._gate_of(box.claim, box.gate_id)

    def layout(self, record: Record) -> Layout:
        made = Placed.of(record).plan()
        return Layout(
            home=made.agent.env.get("HOME"),
            read_only=made.agent.read_only,
            kept=tuple(mount.target for mount in kept_volumes(made)),
            only_waits=is_idle((*made.agent.entrypoint, *made.agent.command)),
            own_image=record.terms.agent_image.reference == own_reference("agent"),
            notices=made.notices,
        )

    def names(self, record: Record) -> dict[str, str | None]:
        box = Placed.of(record)
        return {
            "container": box.container_name("agent"),
            "gate": box.container_name("gate"),
            "timer": box.container_name("timer") if box.timer_id else None,
            "network": box.claim.docker_name("inner") if box.claim.inner_subnet else None,
            "outer_network": box.claim.docker_name("outer") if box.claim.outer_subnet else None,
            "volume": box.claim.docker_name("data"),
        }

    def logs(
        self, record: Record, *, gate: bool = False, follow: bool = False, tail: int | None = None
    ) -> AsyncIterator[tuple[Frame, bytes]]:
        if (ref := Placed.of(record).container_id("gate" if gate else "agent")) is None:
            raise Conflict(f"{record.name} has no containers yet.")
        return self._engine.containers.logs(ref, follow=follow, tail=tail)

    async def changes(self, changed: Callable[[str], object], missed: Callable[[], object]) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._events.follow(changed, missed), name="engine events")
            group.create_task(self._strays.look_for_ever(), name="strays")
