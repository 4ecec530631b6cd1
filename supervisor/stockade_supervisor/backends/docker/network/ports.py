"""Checks that the ports which a sandbox publishes on this host are free."""

import socket

from stockade.errors import Conflict
from stockade.plan import profile
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.records.store import Records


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
