"""Reserves a sandbox's name and subnets, and sweeps what is left when the claim ends."""

import asyncio
import dataclasses
import os
from collections.abc import Callable

from stockade.errors import Conflict, StockadeError
from stockade.host.engine_address import socket_path
from stockade.outcomes import State
from stockade.plan import HOME_LABEL, SANDBOX_LABEL, Claim, Image, docker_name, networks, plan
from stockade.spec.sandbox import SandboxSpec, check_name
from stockade_supervisor.backends.docker.engine import EngineRefused
from stockade_supervisor.backends.docker.images import unwanted
from stockade_supervisor.backends.docker.network import gate, subnets
from stockade_supervisor.backends.docker.sandboxes import recovery
from stockade_supervisor.backends.docker.sandboxes.halting import halt
from stockade_supervisor.backends.docker.storage import quota, volumes
from stockade_supervisor.records.store import ON_DEMAND, Note, Record
from stockade_supervisor.services import Services

RUN_PREFIX = "run."
"""Begins the claim of a run with a gate. No sandbox has a dot in its name."""
_NETWORK_ATTEMPTS = 5


def owned(services: Services, name: str, owner: str) -> Record | None:
    """The record under this name, unless it is somebody else's."""
    record = services.records.get(check_name(name))
    if record and record.claim.owner != owner:
        recovery.refuse(record)
        holder = "an on-demand sandbox" if record.on_demand else f"the stack {record.claim.owner}"
        raise Conflict(f"The name {name} is taken by {holder}. Remove that sandbox, or choose another name.")
    return record


async def check_free_of_other_homes(services: Services, name: str) -> None:
    for listed in await services.engine.containers.labelled({SANDBOX_LABEL: name}):
        if (other := listed.labels.get(HOME_LABEL, services.home_id)) != services.home_id:
            raise _taken(name, f"another Stockade home ({other})")


def _taken(name: str, holder: str) -> Conflict:
    return Conflict(
        f"The name {name} is taken on this engine by {holder}. Use that STOCKADE_HOME, or choose another name."
    )


async def used_subnets(services: Services) -> list[str]:
    """Those of Docker and of the host. `new_claim` adds this home's claims."""
    networks = await services.engine.networks.labelled({})
    return [subnet for network in networks for subnet in network.subnets] + subnets.host_routes()


def new_claim(services: Services, name: str, owner: str, used: list[str] | None) -> Claim:
    """With networks, unless `used` is None. Store it before the next `await`, or another may get its subnets."""
    engine = os.path.realpath(socket_path(services.engine.url))
    # The engine shows another home's claim only once it has containers and networks.
    if not services.reservations.take(name, f"name {name} on {engine}"):
        raise _taken(name, "another Stockade home")
    try:
        made = services.bare_claim(name, owner)
        return made if used is None else _with_subnets(services, made, used)
    except StockadeError:
        services.reservations.release(name)
        raise


def save_new(services: Services, record: Record) -> Record:
    try:
        return services.records.save(record)
    except StockadeError:
        services.reservations.release(record.name)
        raise


def _with_subnets(services: Services, claim: Claim, used: list[str]) -> Claim:
    held = [record.claim for record in services.records.all()] + list(services.run_claims.values())
    ours = [subnet for each in held for subnet in (each.inner_subnet, each.outer_subnet) if subnet]
    inner, outer = subnets.choose_pair(
        services.config.subnets, used + ours, lambda pair: services.reservations.take(claim.name, f"subnet {pair}")
    )
    return dataclasses.replace(claim, inner_subnet=inner, outer_subnet=outer)


async def make_networks(services: Services, claim: Claim, store: Callable[[Claim], object]) -> Claim:
    """Where another program has just taken the subnets, the claim gets others, and `store` hears of it."""
    attempts = _NETWORK_ATTEMPTS
    while True:
        try:
            for network in networks(claim):
                await services.engine.networks.create(network)
        except EngineRefused as error:
            attempts -= 1
            if not (attempts and "overlap" in error.detail):
                raise
            await remove_objects(services, {SANDBOX_LABEL: claim.name})
            store(claim := _with_subnets(services, claim, await used_subnets(services)))
        else:
            return claim


async def claim(services: Services, name: str, owner: str) -> Claim:
    """For a Pulumi stack. It always has networks, so that its allow-list can change while the agent runs."""
    if owner == ON_DEMAND:
        raise Conflict(f"The owner name {owner!r} is reserved.")
    async with services.records.lock(name):
        await recovery.if_unknown(services, name)
        record = owned(services, name, owner)
        if record is None:
            await check_free_of_other_homes(services, name)
            old_volume = await services.engine.volumes.inspect(docker_name(services.home_id, name, "data"))
            used = await used_subnets(services)
            record = save_new(services, Record(new_claim(services, name, owner, used), bool(old_volume)))
        gate.prepare(services, record.claim)
        return record.claim


async def prepare_volume(services: Services, name: str, disk: int | None) -> None:
    """Before Pulumi creates a volume with a quota, or a container that mounts one."""
    async with services.records.lock(name):
        record = services.records.require(name)
        if not disk:
            return
        quota.check(services.home, name, disk)
        # A volume without its file has lost its data, which admission reports.
        if not await services.engine.volumes.inspect(record.claim.docker_name("data")):
            await quota.create(services.home, name, disk)
        if quota.backing_file(services.home, name).exists():
            await quota.hold(services.tasks, services.home, record.claim, disk)


async def prepare_folders(services: Services, name: str, spec: SandboxSpec, image: Image) -> None:
    """Before Pulumi creates an agent from this image."""
    async with services.records.lock(name):
        claim = services.records.require(name).claim
        await volumes.create(services, plan(spec, claim, image, image, {}).folders.values())


async def release(services: Services, name: str, owner: str, actor: str) -> None:
    async with services.records.lock(name):
        if record := owned(services, name, owner):
            await sweep(services, record, actor)


async def sweep(services: Services, record: Record, actor: str) -> None:
    """Remove the sandbox. The caller holds the lock."""
    if record.leased:
        record = services.records.insist(record.name, leased=False)
    if record.claim.inner_subnet:
        # A gate that is asked to stop still writes the byte counts of its open tunnels.
        await halt(services, record)
    await remove_objects(services, {SANDBOX_LABEL: record.name})
    await volumes.remove_others(services, record.name)
    await quota.let_go(record.name)
    if takes_data_along(record):
        await _remove_data(services, record.name)
    gate.discard(services, record.name)
    note = Note("sandbox.removed", {"data_kept": not takes_data_along(record)}, actor)
    services.records.delete(record.name, *([note] if record.admitted or record.state is State.SET_ASIDE else []))
    await unwanted.discard(services)


def takes_data_along(record: Record) -> bool:
    return record.on_demand and record.state is not State.SET_ASIDE


async def remove_objects(services: Services, labels: dict[str, str]) -> None:
    """This home's containers and networks with these labels."""
    engine = services.engine
    listed = await engine.containers.labelled(services.labels | labels)
    await asyncio.gather(*(engine.containers.remove(container.id) for container in listed))
    for network in await engine.networks.labelled(services.labels | labels):
        await engine.networks.remove(network.id)


async def purge(services: Services, name: str, actor: str, image: str | None = None) -> bool:
    """Delete the data of a sandbox that is gone, and its `image` if that was built. Return whether there was data."""
    async with services.records.lock(check_name(name)):
        await recovery.if_unknown(services, name)
        if services.records.get(name):
            raise Conflict(f"{name} still exists. Remove it first, with `stockade down {name} --purge`.")
        await volumes.remove_others(services, name)
        if removed := await _remove_data(services, name):
            services.records.note(name, Note("volume.purged", {}, actor))
        built = unwanted.prefix(services)
        await unwanted.discard(services, built + name, *([image] if image and image.startswith(built) else []))
        return removed


async def _remove_data(services: Services, name: str) -> bool:
    volume = docker_name(services.home_id, name, "data")
    try:
        removed = await services.engine.volumes.remove(volume)
    except EngineRefused as error:
        if error.status != 409:
            raise
        raise Conflict(f"The volume {volume} is in use by another container. Remove that one first.") from error
    await quota.discard(services.home, name)
    return removed
