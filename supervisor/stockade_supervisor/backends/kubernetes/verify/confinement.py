"""Judges what the first process of the agent's container says of itself. Every other one descends from it. Pure."""

import math
from collections.abc import Iterator, Mapping

from stockade.plan import Container, profile
from stockade.spec.units import format_size
from stockade_supervisor.backends.cgroup_limits import Limits
from stockade_supervisor.backends.report import Check

STATUS, MOUNTS = "/proc/1/status", "/proc/1/mounts"
LIMIT_FILES = (
    *("memory.max", "memory.swap.max", "cpu.max"),
    *("memory/memory.limit_in_bytes", "memory/memory.memsw.limit_in_bytes"),
    *("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"),
)
_CAPABILITY_SETS = ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")
# The runtime's own, of which the agent can write to none but the devices.
_KERNEL = ("/proc/", "/sys/", "/dev/")


def of_process(status_file: str) -> Iterator[Check]:
    status = {key: value.strip() for key, _, value in (line.partition(":") for line in status_file.splitlines())}
    agent = str(profile.AGENT_UID)
    ids = {kind: set(status.get(key, "unknown").split()) - {agent} for kind, key in _IDS.items()}
    faults = [f"runs with {kind} {', '.join(sorted(odd))}" for kind, odd in ids.items() if odd]
    yield Check.of("user", faults, f"UID and GID {agent}, in no other group")
    faults = [f"{key} is {mask}" for key in _CAPABILITY_SETS if (mask := status.get(key, "unknown")).strip("0")]
    yield Check.of("capabilities", faults, "none held, and none to be gained")
    faults = [] if status.get("NoNewPrivs") == "1" else ["a setuid program can raise its rights"]
    yield Check.of("no_new_privileges", faults, "setuid programs gain nothing")
    faults = [] if status.get("Seccomp") == "2" else ["no filter is in force"]
    yield Check.of("seccomp", faults, "a system call filter is in force")


_IDS = {"UID": "Uid", "GID": "Gid", "group": "Groups"}


def of_limits(files: Mapping[str, str], planned: Container) -> Iterator[Check]:
    held = Limits.parse(files)
    kept = held.keeps(planned)
    memory = "no limit" if held.memory in (None, math.inf) else format_size(int(held.memory or 0))
    faults = [] if kept.get("memory") else [f"{memory}, not {format_size(planned.memory)}"]
    # A kernel that does not count swap has no such file. A kubelet then runs only where there is none.
    faults += [] if kept.get("swap", True) else ["it may use swap beyond its limit"]
    yield Check.of("memory_limit", faults, f"{memory} without swap")
    faults = [] if kept.get("cpus") else [f"{held.cpus or math.inf:g}, not {planned.cpus:g} CPU"]
    yield Check.of("cpu_limit", faults, f"{planned.cpus:g} CPU")


def writable_paths(mounts_file: str, planned: Container, unreachable: str) -> Check:
    rows = [line.split() for line in mounts_file.splitlines()]
    # The last mount on a path hides the others.
    modes = {row[1].encode().decode("unicode_escape").encode("latin-1").decode(): row[3] for row in rows}
    if "/" not in modes:
        return Check.not_run("writable_paths", "its mounts could not be read")
    written = {path for path, mode in modes.items() if "rw" in mode.split(",") and not f"{path}/".startswith(_KERNEL)}
    own = {*planned.tmpfs, *(mount.target for mount in planned.mounts if not mount.read_only)}
    extra = sorted(written - own - {unreachable})
    faults = [f"also writable: {', '.join(extra)}"] if extra else []
    return Check.of("writable_paths", faults, f"only {', '.join(sorted({*own, '/dev/shm'}))}")


def service_account(mounts_file: str) -> Check:
    faults = ["it has a service account's token"] if "/secrets/" in mounts_file else []
    return Check.of("service_account", faults, "no token for the cluster is mounted")
