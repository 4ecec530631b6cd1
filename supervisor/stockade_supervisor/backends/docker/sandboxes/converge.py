"""Brings a sandbox's Docker objects into line with its plan.

Creating on demand, starting and every repair take this one way. Callers hold the sandbox's lock.
"""

import contextlib
import dataclasses
import os
import time
from pathlib import Path

from stockade.errors import Refused
from stockade.plan import HOME_LABEL, Container, Network
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.docker.engine import EngineRefused, SeenContainer, SeenNetwork
from stockade_supervisor.backends.docker.helpers import handover
from stockade_supervisor.backends.docker.network import gate
from stockade_supervisor.backends.docker.sandboxes.drift import fixed_differences, lost_volume
from stockade_supervisor.backends.docker.sandboxes.halting import end_agent
from stockade_supervisor.backends.docker.sandboxes.observation import Observation, is_alive, observe
from stockade_supervisor.backends.docker.sandboxes.obstacles import Lost, Wedged, explained
from stockade_supervisor.backends.docker.storage import mount_paths, quota, volumes
from stockade_supervisor.records.store import Note, Record
from stockade_supervisor.services import Services
from stockade_supervisor.workspaces.mount_rules import require_read_only

_START_SECONDS = 2 * handover.SECONDS
"""How long a gate waits for the agent whose start begins the TTL."""


async def converge(
    services: Services, record: Record, seen: Observation | None = None, *, new_ttl: bool = False
) -> Record:
    """Afterwards the gate and the agent run as planned. A new TTL begins when the agent starts.

    A repair passes what it has seen and recorded, so that later drift is not mended unrecorded.
    """
    try:
        return await _converge(services, record, seen or await observe(services, record), new_ttl)
    except Wedged as error:
        await services.engine.containers.remove(error.container_id)
    record = services.records.require(record.name)
    return await _converge(services, record, await observe(services, record), new_ttl)


async def _converge(services: Services, record: Record, seen: Observation, new_ttl: bool) -> Record:
    # A start that an engine's shutdown cuts short can wedge the container.
    await services.engine.require_open()
    plan = record.plan()
    if any(lost_volume(plan, seen)):
        raise Lost(
            f"The data volume of {record.name} is gone, and is not made again unasked. "
            f"To go on with an empty one, run `stockade down {record.name} --purge`, then `up`."
        )
    gate.prepare(services, record.claim)
    remade = record.remade_networks
    for network in plan.networks:
        record = await _align_network(services, record, network, seen.networks[network.name])
    if record.remade_networks != remade:
        seen = await observe(services, record)
    sidecars, idle = {role: each for role, each in plan.containers.items() if role != "agent"}, []
    for role, planned in sidecars.items():
        record, found = await _align_container(services, record, role, planned, seen.container(role))
        idle += [] if found and found.alive else [role]
    gate.set_deadline(record.claim, time.time() + _START_SECONDS if new_ttl else record.deadline)
    revision = gate.configure(services, record.claim, record.spec, record.terms.extra_ca)
    if "gate" in idle:
        _require_secrets(services, record)
    agent = await end_agent(services, record) if record.keeper in idle else seen.agent
    if "gate" in idle:
        gate.clear_status(services, record.claim)
    for role in idle:
        await _start(services, str(record.container_id(role)), sidecars[role])
    return await _converge_agent(services, record, agent, revision, new_ttl)


async def _converge_agent(
    services: Services, record: Record, agent: SeenContainer | None, revision: str | None, new_ttl: bool
) -> Record:
    plan = record.plan(services.vault.passed(record.name))
    planned = plan.agent
    if agent and agent.alive and not new_ttl and not fixed_differences(planned, agent):
        return (await _align_container(services, record, "agent", planned, agent))[0]
    gate.write_etc(record.claim, plan.files)
    async with contextlib.AsyncExitStack() as held:
        await held.enter_async_context(quota.mountable(services.home, record.claim, record.spec.limits.disk))
        await volumes.create(services, plan.folders.values())
        had, was_leased = record.agent_id, record.leased
        record, agent = await _align_container(services, record, "agent", planned, agent)
        if was_leased and had != record.agent_id and not planned.read_only:
            reason = "A repair had to make the agent's container anew. Only /data is as it was."
            services.records.report(record.name, Note("volume.dropped", {"reason": reason}))
        fresh = not (agent and agent.started_at)
        await held.enter_async_context(await volumes.readied(services, record, plan, fresh=fresh))
        await gate.until_ready(record.claim, revision, lambda: is_alive(services, record.gate_id))
        check_mounts(services, record.spec)
        await mount_paths.check(services, record, plan)
        if new_ttl:
            now = time.time()
            record = services.records.update(record.name, started_at=now, deadline=now + record.spec.ttl)
            gate.set_deadline(record.claim, record.deadline)
        try:
            await _start(services, str(record.agent_id), planned)
        except EngineRefused:
            # A TTL can be over before Docker is done. The expiry then says so.
            if time.time() < record.deadline:
                raise
    return record


async def _start(services: Services, ref: str, planned: Container) -> None:
    try:
        await services.engine.containers.start(ref)
    except EngineRefused as error:
        if better := explained(error, planned, ref):
            raise better from error
        raise


def check_mounts(services: Services, spec: SandboxSpec, homes: tuple[str, ...] = ()) -> None:
    """Before every start, since Docker follows the links in a mount's path anew each time."""
    paths = [services.mount_rules.check(mount.source, "mount", homes) for mount in spec.mounts]
    require_read_only(paths)


def shut_out_broadcasts(bridge: str) -> None:
    """Without this, broadcast UDP from an internal network reaches the host. `verify` warns if it failed."""
    with contextlib.suppress(OSError):
        Path("/proc/sys/net/ipv4/conf", bridge, "rp_filter").write_text("1")


def _require_secrets(services: Services, record: Record) -> None:
    if missing := set(record.spec.secret_names) - services.vault.secrets(record.name).keys():
        raise Lost(
            f"The keys of {record.name} were held in memory, and are gone. "
            f"Set {', '.join(sorted(missing))}, and run `stockade start {record.name}`."
        )


async def _align_network(services: Services, record: Record, planned: Network, seen: SeenNetwork | None) -> Record:
    engine = services.engine
    if seen and seen.differences(planned):
        if seen.labels.get(HOME_LABEL) != services.home_id:
            raise Refused(f"The network {planned.name} is not Stockade's. Remove it with `docker network rm`.")
        await engine.networks.remove(seen.id)
        seen = None
    if seen is None:
        made = await engine.networks.create(planned)
        if record.gate_id:
            remade = {**record.remade_networks, planned.name: made}
            record = services.records.insist(record.name, remade_networks=remade)
        seen = await engine.networks.inspect(made)
    if seen and planned.internal:
        shut_out_broadcasts(seen.bridge)
        for member in seen.members.keys() - {record.gate_id, record.agent_id}:
            await engine.containers.disconnect(member, seen.id)
    return record


async def _align_container(
    services: Services, record: Record, role: str, planned: Container, seen: SeenContainer | None
) -> tuple[Record, SeenContainer | None]:
    """Mend in place what can be. Otherwise make a new container, and return None for what was seen."""
    containers = services.engine.containers
    ref = record.container_id(role)
    if seen and seen.status == "paused":
        await containers.unpause(seen.id)
    if seen and not fixed_differences(planned, seen):
        await _mend_in_place(services, record, planned, seen)
        if seen.name != planned.name:
            if await containers.inspect(planned.name):
                record = _with_stand_in(services, record, role)
            await containers.rename(seen.id, record.container_name(role))
        return record, seen
    if role == "agent" and record.spec.pass_env and services.vault.passed(record.name) is None:
        raise Lost(
            f"The pass_env values of {record.name} were held in memory, and are gone. "
            f"Set them, and run `stockade start {record.name}`."
        )
    if ref:
        if role == record.keeper:
            # It cannot finish dying while a paused agent is left in its namespace.
            await end_agent(services, record)
        await containers.remove(ref)
        planned = dataclasses.replace(planned, name=_with_stand_in(services, record, role).container_name(role))
    return services.records.insist(record.name, **{f"{role}_id": await containers.create(planned)}), None


def _with_stand_in(services: Services, record: Record, role: str) -> Record:
    """The planned name stays free, so that Pulumi can create its own container again."""
    name = f"{record.claim.docker_name(role)}.{os.urandom(3).hex()}"
    return services.records.insist(record.name, stand_ins={**record.stand_ins, role: name})


async def _mend_in_place(services: Services, record: Record, planned: Container, seen: SeenContainer) -> None:
    containers = services.engine.containers
    # A stopped container would look for a remade network by its old id.
    stale = () if seen.alive else record.remade_networks
    sound = {name for name, address in planned.networks.items() if seen.networks.get(name) == address}
    sound.difference_update(stale)
    for name in seen.networks.keys() - sound:
        await containers.disconnect(seen.id, name)
    for name, address in planned.networks.items():
        if name not in sound:
            await containers.connect(seen.id, name, address)
    if seen.differences(planned):
        await containers.set_limits(seen.id, planned)
