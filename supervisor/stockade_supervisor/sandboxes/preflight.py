"""Everything that can be checked before a sandbox's first Docker object exists. Changes nothing."""

import socket
from pathlib import Path

from stockade.errors import Conflict, InvalidInput, Refused
from stockade.loading.authorities import read_authorities
from stockade.plan import docker_name, profile
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor import capacity
from stockade_supervisor.actors import Actor
from stockade_supervisor.backends.docker.sandboxes.converge import check_mounts
from stockade_supervisor.backends.docker.storage import quota
from stockade_supervisor.services import Services


async def check_spec(services: Services, name: str, spec: SandboxSpec, actor: Actor) -> None:
    limits = spec.limits
    capacity.check_permitted(services.config, profile=spec.profile, policy=spec.policy)
    if spec.profile == "root" and limits.disk:
        raise Refused(
            "limits.disk cannot bound what the root profile writes to its image. "
            "Leave limits.disk out, or use the strict profile."
        )
    capacity.check_ceilings(
        services.config,
        memory=limits.memory,
        cpus=limits.cpus,
        pids=limits.pids,
        disk=limits.disk,
        ttl=max(spec.ttl, spec.max_ttl or 0),
    )
    await services.engine.require_supported()
    capacity.check_host(await services.engine.host(), limits.memory, limits.cpus)
    check_mounts(services, spec, actor.homes)
    check_ports(services, name, spec)
    read_extra_ca(spec)
    if limits.disk:
        quota.check(services.home, name, limits.disk)
    old = await services.engine.volumes.inspect(docker_name(services.home_id, name, "data"))
    if old and bool(old.options) != bool(limits.disk):
        raise Refused(
            f"The data of {name} was stored {'with' if old.options else 'without'} a quota, and that cannot be "
            f"changed. Keep limits.disk as it was, or copy the data out and run `stockade down {name} --purge`."
        )


async def check_room(services: Services, name: str, spec: SandboxSpec) -> None:
    """Nothing is awaited after the count, so a caller that then saves its record cannot be overtaken."""
    folders = (services.home.path, Path((await services.engine.host()).root))
    running = capacity.taking_room(services.records)
    mine = running.pop(name, None)
    if mine is None or mine.limits.memory < spec.limits.memory:
        capacity.check_room(services.config, spec, running.values(), folders, services.run_queue.memory)


def check_ports(services: Services, name: str, spec: SandboxSpec) -> None:
    holders = {
        port.host: record.name for record in services.records.all() if record.running for port in record.spec.ports
    }
    for port in spec.ports:
        holder = holders.get(port.host)
        if holder != name and (holder or not _is_free(port.host)):
            by = f"the sandbox {holder}" if holder else "another program"
            raise Conflict(f"Port {port.host} on the host is taken by {by}. Free it, or publish another port.")


def read_extra_ca(spec: SandboxSpec) -> str | None:
    if not (path := spec.egress.extra_ca):
        return None
    try:
        return read_authorities(path)
    except InvalidInput as error:
        raise InvalidInput(f"egress.extra_ca: {error}") from None


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((profile.PUBLISH_ADDRESS, port))
        except PermissionError:
            # A low port. Docker binds it as root.
            return True
        except OSError:
            return False
    return True
