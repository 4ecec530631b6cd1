"""Finds free ports on this host, and checks that those which a sandbox publishes are so."""

import functools
import itertools
import random
import socket
from collections.abc import Iterator

from stockade.errors import Conflict, NoCapacity
from stockade.plan import profile
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.records.store import Records

# Below those that the kernel gives to outgoing connections, one of which could take the port before Docker does.
_CHOICE = range(20000, 32768)


@functools.cache
def _turns() -> Iterator[int]:
    """In turn, so that sandboxes which are being made together get different ones. Each supervisor begins elsewhere."""
    return (_CHOICE[turn % len(_CHOICE)] for turn in itertools.count(random.randrange(len(_CHOICE))))


def choose_ports(records: Records, name: str, spec: SandboxSpec) -> SandboxSpec:
    if all(port.host for port in spec.ports):
        return spec
    taken = {port.host for each in (spec, *(r.spec for r in records.all() if r.admitted)) for port in each.ports}
    old, named = records.get(name), {port.host for port in spec.ports}
    had = [port for port in old.spec.ports if port.host not in named] if old and old.admitted else []
    free = (each for each in itertools.islice(_turns(), len(_CHOICE)) if each not in taken and _is_free(each))
    ports = []
    for port in spec.ports:
        if not port.host and (same := next((each for each in had if each.agent == port.agent), None)):
            had.remove(port := same)
        if not (host := port.host or next(free, 0)):
            raise NoCapacity(f"No port from {_CHOICE[0]} to {_CHOICE[-1]} is free on this host. Name one yourself.")
        ports.append(port.model_copy(update={"host": host}))
    return spec.model_copy(update={"ports": tuple(ports)})


def check_ports(records: Records, name: str, spec: SandboxSpec) -> None:
    holders = {port.host: record.name for record in records.all() if record.running for port in record.spec.ports}
    for port in spec.ports:
        holder = holders.get(port.host)
        if holder != name and (holder or not _is_free(port.host)):
            by = f"the sandbox {holder}" if holder else "another program"
            raise Conflict(f"Port {port.host} on the host is taken by {by}. Free it, or publish another port.")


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
