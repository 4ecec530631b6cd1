"""Brings a sandbox's Docker objects into line with its plan. Creating, starting and every repair take this one way."""

import asyncio
import time
from collections.abc import Awaitable, Mapping
from pathlib import Path

from stockade.errors import Unavailable
from stockade.plan import Container
from stockade.plan.sandbox import what_stays
from stockade_supervisor.backends.base import Lost
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.seen import SeenContainer
from stockade_supervisor.backends.docker.engine.transport import EngineRefused
from stockade_supervisor.backends.docker.helpers import handover
from stockade_supervisor.backends.docker.network.gate import GateOf
from stockade_supervisor.backends.docker.sandboxes.aligning import Aligner
from stockade_supervisor.backends.docker.sandboxes.drift import fixed_differences, lost_volume, unenforced_limits
from stockade_supervisor.backends.docker.sandboxes.halting import end_agent
from stockade_supervisor.backends.docker.sandboxes.observation import Observation, Observer
from stockade_supervisor.backends.docker.sandboxes.obstacles import Wedged, explained
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.docker.snapshots import jobs
from stockade_supervisor.backends.docker.snapshots.filling import Filler
from stockade_supervisor.backends.docker.storage import mount_paths
from stockade_supervisor.backends.docker.storage.volumes import Storage
from stockade_supervisor.files import ensure_file
from stockade_supervisor.records.store import Note, Records
from stockade_supervisor.vault import Vault
from stockade_supervisor.workspaces.mount_rules import MountRules

_START_SECONDS = 2 * handover.SECONDS
"""How long a gate waits for the agent whose start begins the TTL."""


class Converger:
    """Callers hold the sandbox's lock."""

    def __init__(
        self,
        engine: Engine,
        records: Records,
        vault: Vault,
        observer: Observer,
        aligner: Aligner,
        storage: Storage,
        filler: Filler,
        mount_rules: MountRules,
        gate_of: GateOf,
    ) -> None:
        self._engine, self._records, self._vault, self._observer = engine, records, vault, observer
        self._filler = filler
        self._align, self._storage, self._mount_rules, self._gate_of = aligner, storage, mount_rules, gate_of

    async def converge(self, box: Placed, seen: Observation | None, *, new_ttl: bool) -> Placed:
        """As `Backend.converge`."""
        if seen:
            # The rest goes by what Docker shows, so what only the kernel shows is mended first.
            for role, planned in box.plan().containers.items():
                if any(unenforced_limits(role, planned, seen)):
                    await self._engine.containers.set_limits(str(box.container_id(role)), planned)
        try:
            return await self._converge(box, seen or await self._observer.observe(box), new_ttl)
        except Wedged as error:
            await self._engine.containers.remove(error.container_id)
        box = Placed.of(self._records.require(box.name))
        return await self._converge(box, await self._observer.observe(box), new_ttl)

    async def _converge(self, box: Placed, seen: Observation, new_ttl: bool) -> Placed:
        # A start that an engine's shutdown cuts short can wedge the container.
        await self._engine.require_open()
        plan, gate = box.plan(), self._gate_of(box.claim, None)
        if any(lost_volume(plan, seen)):
            raise Lost(
                f"The data volume of {box.name} is gone, and is not made again unasked. "
                f"To go on with an empty one, run `stockade down {box.name} --purge`, then `up`."
            )
        gate.open()
        remade = box.remade_networks
        for network in plan.networks:
            box = await self._align.network(box, network, seen.networks[network.name])
        if box.remade_networks != remade:
            seen = await self._observer.observe(box)

        sidecars, idle = {role: each for role, each in plan.containers.items() if role != "agent"}, []
        for role, planned in sidecars.items():
            box, found = await self._align.container(box, role, planned, seen.container(role))
            idle += [] if found and found.alive else [role]
        patience = _START_SECONDS + (jobs.SECONDS if box.record.seed else 0)
        await gate.set_deadline(time.time() + patience if new_ttl else box.record.deadline)
        revision = gate.write_settings(box.spec, box.terms.extra_ca)
        if "gate" in idle:
            self._require_secrets(box)
        agent = await end_agent(self._engine, box) if box.keeper in idle else seen.agent
        if "gate" in idle:
            gate.clear_status()
        started = asyncio.create_task(self._start_sidecars(box, {role: sidecars[role] for role in idle}))
        try:
            # A seed is copied meanwhile.
            if not (box.record.seed and new_ttl):
                await started
            return await self._converge_agent(box, agent, revision, new_ttl, started)
        finally:
            # Whatever has failed, no start may go on once the sandbox's lock is free.
            await asyncio.gather(started, return_exceptions=True)

    async def _start_sidecars(self, box: Placed, idle: Mapping[str, Container]) -> None:
        for role, planned in idle.items():
            await self._start(str(box.container_id(role)), planned)

    async def _converge_agent(
        self, box: Placed, agent: SeenContainer | None, revision: str | None, new_ttl: bool, sidecars: Awaitable[None]
    ) -> Placed:
        plan, gate = box.plan(self._vault.passed(box.name)), self._gate_of(box.claim, box.gate_id)
        planned = plan.agent
        if agent and agent.alive and not new_ttl and not fixed_differences(planned, agent):
            return (await self._align.container(box, "agent", planned, agent))[0]
        for name, text in plan.files.items():
            ensure_file(Path(box.claim.folder, "identity", name), text)
        async with self._storage.mountable(box):
            await self._storage.create_folders(plan.folders.values())
            had, was_leased = box.agent_id, box.record.leased
            box, agent = await self._align.container(box, "agent", planned, agent)
            if was_leased and had != box.agent_id and not planned.read_only:
                reason = f"A repair had to make the agent's container anew. {what_stays(box.spec)}"
                self._records.report(box.name, Note("volume.dropped", {"reason": reason}))
            readied = await self._storage.readied(box, plan, fresh=not (agent and agent.started_at))
            async with readied, self._filler.filled(box, plan) as box:
                await sidecars
                try:
                    await gate.until_ready(revision)
                except Unavailable:
                    # A gate ends at the deadline, which can come before its answer. The expiry then says so.
                    if new_ttl or time.time() < box.record.deadline:
                        raise
                    return box
                self._mount_rules.check_mounts(box.spec)
                await mount_paths.check(self._engine, box, plan)
                if new_ttl:
                    box = Placed.of(self._records.begin_ttl(box.name))
                    await gate.set_deadline(box.record.deadline)
                try:
                    await self._start(str(box.agent_id), planned)
                except EngineRefused:
                    # A TTL can be over before Docker is done. The expiry then says so.
                    if time.time() < box.record.deadline:
                        raise
        return box

    async def _start(self, ref: str, planned: Container) -> None:
        try:
            await self._engine.containers.start(ref)
        except EngineRefused as error:
            if better := explained(error, planned, ref):
                raise better from error
            raise

    def _require_secrets(self, box: Placed) -> None:
        if missing := set(box.spec.secret_names) - self._vault.secrets(box.name).keys():
            raise Lost(
                f"The keys of {box.name} were held in memory, and are gone. "
                f"Set {', '.join(sorted(missing))}, and run `stockade start {box.name}`."
            )
