"""Judges the witness's account of the agent's process, limits and files. Pure."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from stockade.plan import Container, profile
from stockade.plan.sandbox import has_timer
from stockade.spec.sandbox import SandboxSpec
from stockade.spec.units import format_duration, format_size
from stockade_supervisor.backends.cgroup_limits import Limits
from stockade_supervisor.backends.docker.verify.probes.witness import KERNEL_FOLDERS
from stockade_supervisor.backends.report import Check

_CAPABILITY_SETS = ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb")
_CAPABILITY_BITS = {"CHOWN": 0, "DAC_OVERRIDE": 1, "FOWNER": 3, "FSETID": 4, "KILL": 5, "SETGID": 6, "SETUID": 7}
_ENGINE_SOCKETS = ("docker.sock", "containerd.sock", "podman.sock", "crio.sock")
_DOCKER_SCRATCH = ("/dev/shm", "/dev/mqueue")


@dataclass(frozen=True)
class ProcessProbe:
    """What the witness saw in the agent's PID namespace, beside what was planned."""

    planned: Container
    deadline: float
    disk: int | None
    now: float
    facts: Mapping[str, Any]
    """What probes/witness.py printed."""
    host_status: Mapping[str, str]
    """The same process in the host's /proc. Empty where the supervisor cannot see it."""
    host_namespaces: Mapping[str, str]
    engine_socket: list[int] | None
    """Its device and inode."""

    def statuses(self, key: str) -> set[str]:
        """What the witnesses say. They must all be satisfied."""
        return {self.facts["status"].get(key, "unknown"), *([self.host_status[key]] if key in self.host_status else [])}


def user(probe: ProcessProbe) -> Check:
    status, agent = probe.facts["status"], {str(profile.AGENT_UID)}
    ids = {"UID": status["Uid"], "GID": status["Gid"], "group": status["Groups"]}
    faults = [f"runs with {kind} {', '.join(sorted(odd))}" for kind in ids if (odd := set(ids[kind].split()) - agent)]
    if not faults and "0" in probe.host_status.get("Uid", "").split():
        faults.append("is root on the host")
    return Check.of("user", faults, f"UID and GID {profile.AGENT_UID}, in no other group")


def capabilities(probe: ProcessProbe) -> Check:
    granted = probe.planned.cap_add
    allowed = sum(1 << _CAPABILITY_BITS[name] for name in granted)
    masks = ((key, mask) for key in _CAPABILITY_SETS for mask in probe.statuses(key))
    faults = (f"{key} is {mask}" for key, mask in masks if _bits(mask) & ~allowed)
    return Check.of(
        "capabilities", faults, f"at most {', '.join(granted)}" if granted else "none held, and none to be gained"
    )


def _bits(mask: str) -> int:
    """One that is unknown counts as all."""
    return -1 if mask == "unknown" else int(mask, 16)


def gate_apart(probe: ProcessProbe) -> Check:
    count = probe.facts["gate_processes"]
    faults = [f"it can see and signal {count} of its gate's processes"] if count else []
    return Check.of("gate_apart", faults, "no process that holds a key or the record is within its sight")


def no_new_privileges(probe: ProcessProbe) -> Check:
    faults = ["a setuid program can raise its rights"] if probe.statuses("NoNewPrivs") != {"1"} else []
    return Check.of("no_new_privileges", faults, "setuid programs gain nothing")


def seccomp(probe: ProcessProbe) -> Check:
    faults = ["no filter is in force"] if probe.statuses("Seccomp") != {"2"} else []
    return Check.of("seccomp", faults, "a system call filter is in force")


def namespaces(probe: ProcessProbe) -> Check:
    own = probe.facts["namespaces"]
    shared = [kind for kind, name in probe.host_namespaces.items() if own[kind] == name]
    faults = [f"shares with the host: {', '.join(shared)}"] if shared else []
    return Check.of("namespaces", faults, f"not the host's: {', '.join(probe.host_namespaces)}")


def _limit(probe: ProcessProbe, check: str, limit: str, unit: str, show: Callable[[Any], str] = "{:g}".format) -> Check:
    held, planned = Limits.parse(probe.facts["cgroup"]), getattr(probe.planned, limit)
    found = getattr(held, limit)
    if not held.keeps(probe.planned).get(limit):
        return Check(
            check, False, f"{'no limit' if found in (None, math.inf) else show(found)}, not {show(planned)} {unit}"
        )
    rounded = "" if show(found) == show(planned) else f", which is how this host rounds {show(planned)}"
    return Check(check, True, f"{show(found)} {unit}{rounded}")


def memory_limit(probe: ProcessProbe) -> Check:
    kept = Limits.parse(probe.facts["cgroup"]).keeps(probe.planned)
    if kept.get("memory") and not kept.get("swap"):
        return Check("memory_limit", False, "it may use swap beyond its limit")
    return _limit(probe, "memory_limit", "memory", "without swap", format_size)


def cpu_limit(probe: ProcessProbe) -> Check:
    return _limit(probe, "cpu_limit", "cpus", "CPU")


def pid_limit(probe: ProcessProbe) -> Check:
    return _limit(probe, "pid_limit", "pids", "processes and threads", str)


def disk_limit(probe: ProcessProbe) -> Check:
    size, quota = probe.facts["data_size"], probe.disk or 0
    faults = [f"{profile.DATA} holds {format_size(size)}, not {format_size(quota)}"] if size > quota else []
    outside = set(probe.facts["own"]) - {probe.facts["data"], *probe.facts["in_memory"]}
    faults += [f"{path} is on disk, outside the quota" for path in sorted(outside & set(probe.facts["written"]))]
    return Check.of("disk_limit", faults, f"{profile.DATA} holds at most {format_size(quota)}")


def writable_paths(probe: ProcessProbe) -> Check:
    facts = probe.facts
    allowed, written = {*facts["own"], *_DOCKER_SCRATCH}, set(facts["written"])
    mounted = {point for point, rw in facts["mounts"].items() if rw and not f"{point}/".startswith(KERNEL_FOLDERS)}
    if extra := (mounted | written) - allowed:
        return Check("writable_paths", False, f"also writable: {', '.join(sorted(extra))}")
    if not written & set(facts["own"]):
        return Check.not_run("writable_paths", "the probe could not write even to the agent's own folders")
    return Check(
        "writable_paths",
        True,
        f"only {', '.join(sorted(written))}"
        if probe.planned.read_only
        else "its image and its volumes, and no folder of the host",
    )


def _is_engine_socket(probe: ProcessProbe, path: str) -> bool:
    return probe.facts["sockets"][path] == probe.engine_socket or PurePosixPath(path).name in _ENGINE_SOCKETS


def docker_socket(probe: ProcessProbe) -> Check:
    if not probe.facts["finds_sockets"]:
        return Check.not_run("docker_socket", "the search missed its own canary socket")
    faults = (f"{path} is an engine's socket" for path in probe.facts["sockets"] if _is_engine_socket(probe, path))
    return Check.of("docker_socket", faults, "in none of its mounts")


def deadline(probe: ProcessProbe) -> Check:
    left = format_duration(round(probe.deadline - probe.now))
    return Check.of("deadline", _deadline_faults(probe), f"the timer ends every process in {left}")


def _deadline_faults(probe: ProcessProbe) -> Iterator[str]:
    first = probe.facts["first"]
    if not first["is_gate"]:
        yield "the agent is not in its timer's PID namespace, so it can outlive the timer"
    elif probe.planned.cap_add and len(set(first["uids"])) < 2:
        yield "the timer has one UID, which the agent can take to lower its limits"
    elif probe.planned.cap_add and not _bits(first["capabilities"]) & ~_bits(probe.facts["status"]["CapBnd"]):
        yield "the timer holds no capability that the agent lacks, so the agent can starve it"
    elif not probe.planned.cap_add and set(first["uids"]) & set(probe.facts["status"]["Uid"].split()):
        yield "the gate runs as the agent's user, so the agent can stop the timer"
    elif (held := (first["deadline"] or "missing").strip()) != f"{probe.deadline:.3f}":
        yield f"the gate's deadline file is {held}, not {probe.deadline:.3f}"


def judges(spec: SandboxSpec) -> list[Callable[[ProcessProbe], Check]]:
    """Each is named for its check."""
    limits = [memory_limit, cpu_limit, pid_limit, *([disk_limit] if spec.limits.disk else [])]
    return [
        gate_apart if has_timer(spec) else user,
        capabilities,
        no_new_privileges,
        seccomp,
        namespaces,
        *limits,
        writable_paths,
        docker_socket,
        deadline,
    ]


def socket_warnings(probe: ProcessProbe) -> list[str]:
    return [
        f"{path} is a unix socket, and a read-only mount does not keep the agent from connecting to it. "
        "Mount a folder without it, unless that is meant."
        for path in probe.facts["sockets"]
        if not _is_engine_socket(probe, path)
    ]
