"""Takes a new first process from the launcher's rights to a run's."""

import contextlib
import fcntl
import os
import resource
import socket
import struct

from stockade_supervisor.backends.native.launch.cgroups import Cgroups
from stockade_supervisor.backends.native.launch.kernel import (
    NEW_CGROUPS,
    NEW_IPC,
    NEW_MOUNTS,
    NEW_NETWORK,
    NEW_PIDS,
    NEW_USERS,
    NEW_UTS,
    drop_bounding_set,
    drop_capabilities,
    filter_calls,
    forbid_tracing,
    unshare,
    write_to,
)
from stockade_supervisor.backends.native.launch.mounts import build
from stockade_supervisor.backends.native.launch.orders import Cell

_LAUNCHER = os.geteuid(), os.getegid()
_IS_ROOT = _LAUNCHER[0] == 0
FIRST_NAMESPACES = NEW_PIDS if _IS_ROOT else NEW_PIDS | NEW_USERS
"""Those that a first process is born into. It makes the rest itself, so that they count against its limits."""
_SET_FLAGS, _UP = 0x8914, 1
_APPARMOR_PROFILE = "docker-default"


def confine(cell: Cell, cgroups: Cgroups, user: tuple[int, int], call_filter: bytes) -> None:
    """Raises OSError if any part cannot be had. The process must then end."""
    uid, gid = user
    if not _IS_ROOT:
        write_to("/proc/self/setgroups", "deny")
        write_to("/proc/self/uid_map", f"{uid} {_LAUNCHER[0]} 1")
        write_to("/proc/self/gid_map", f"{gid} {_LAUNCHER[1]} 1")
    unshare(NEW_MOUNTS | NEW_CGROUPS | NEW_UTS | NEW_IPC | NEW_NETWORK)
    socket.sethostname(cell.hostname)
    _set_up_network(cell.sysctls, gid)
    # Docker loads this profile where the host has AppArmor.
    with contextlib.suppress(OSError):
        write_to("/proc/self/attr/apparmor/exec", f"exec {_APPARMOR_PROFILE}")
    build(cell, cgroups, user)
    files = min(cell.open_files, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    for limit, value in ((resource.RLIMIT_NOFILE, files), (resource.RLIMIT_NICE, 0), (resource.RLIMIT_RTPRIO, 0)):
        resource.setrlimit(limit, (value, value))
    drop_bounding_set()
    if _IS_ROOT:
        become(user, [gid])
    drop_capabilities()
    forbid_tracing()
    filter_calls(call_filter)


def become(user: tuple[int, int], groups: list[int]) -> None:
    """For root. The streams change hands too, or the command could not open /dev/stdout."""
    uid, gid = user
    for stream in range(3):
        os.fchown(stream, uid, gid)
    os.setgroups(groups)
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)


def _set_up_network(sysctls: dict[str, str], gid: int) -> None:
    """Loopback alone. As under Docker, it can be pinged, and its low ports can be bound."""
    own = {"net.ipv4.ip_unprivileged_port_start": "0", "net.ipv4.ping_group_range": f"{gid} {gid}"}
    for name, value in (sysctls | own).items():
        write_to(f"/proc/sys/{name.replace('.', '/')}", value)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        fcntl.ioctl(probe, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
