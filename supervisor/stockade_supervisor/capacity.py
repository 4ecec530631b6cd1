"""Whether the operator allows a request, and whether the host can hold it."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import psutil

from stockade.config import Config
from stockade.errors import NoCapacity, Refused
from stockade.outcomes import State
from stockade.spec.sandbox import SandboxSpec
from stockade.spec.units import MAX_SIZE, format_duration, format_size
from stockade_supervisor.files import SPARE_DISK
from stockade_supervisor.records.store import Records

SPARE_MEMORY = 256 << 20
_SIZES = ("memory", "disk", "max_output")
_TIMES = ("ttl", "timeout")


def check_permitted(
    config: Config, *, profile: str | None = None, policy: str | None = None, runtime: str | None = None
) -> None:
    """Raise Refused for a profile, a policy or a runtime that the operator has not listed."""
    choices = (("profile", "profiles", profile), ("policy", "policies", policy), ("runtime", "runtimes", runtime))
    for kind, key, asked in choices:
        if asked is not None and asked not in getattr(config, key):
            raise Refused(
                f"`{kind}: {asked}` is forbidden on this host. "
                f"Ask for another, or have the operator add it to `{key}` in config.yaml."
            )
    if profile == "root" and config.ceilings.disk:
        raise Refused(
            "This host bounds what agents write to disk (ceilings.disk), which cannot be done for the root profile. "
            "Use the strict profile."
        )


def check_ceilings(config: Config, **asked: float | None) -> None:
    """A value of None asks for no limit at all."""
    for name, value in asked.items():
        ceiling = getattr(config.ceilings, name)
        if ceiling is not None and (value is None or value > ceiling):
            raise Refused(
                f"{name} {_shown(name, value)} is over this host's ceiling of {_shown(name, ceiling)}. "
                f"Ask for less, or have the operator raise ceilings.{name} in config.yaml."
            )


def _shown(name: str, value: float | None) -> str:
    if value is None:
        return "without a limit"
    if name in _SIZES:
        return format_size(int(value))
    return format_duration(value) if name in _TIMES else f"{value:g}"


def memory_budget(config: Config) -> int:
    """What the memory limits of all sandboxes and runs may add up to. On a cluster its scheduler decides that."""
    if config.kubernetes:
        return MAX_SIZE
    return int(psutil.virtual_memory().total * config.memory_overcommit)


def taking_room(records: Records) -> dict[str, SandboxSpec]:
    """The sandboxes that count, by name. What a failed first `pulumi up` leaves has never run, and does not."""
    begun = (record for record in records.all() if record.admitted and (record.started_at or record.on_demand))
    return {record.name: record.spec for record in begun if record.state is State.RUNNING}


def check_room(config: Config, spec: SandboxSpec, running: Iterable[SandboxSpec], runs_memory: int = 0) -> None:
    """Whether one more sandbox fits now, beside the others and the runs under way."""
    limits = [other.limits.memory for other in running]
    remedy = "Remove a sandbox with `stockade down`"
    if len(limits) >= config.ceilings.sandboxes:
        raise NoCapacity(
            f"No capacity: {len(limits)} sandboxes are running. {remedy}, or raise ceilings.sandboxes in config.yaml."
        )
    if sum(limits) + runs_memory + spec.limits.memory > memory_budget(config):
        of_runs = f" Runs hold {format_size(runs_memory)} until they end." if runs_memory else ""
        raise NoCapacity(
            f"No capacity: memory limits would add up to more than {config.memory_overcommit:g} times the host's "
            f"memory.{of_runs} {remedy}, lower limits.memory, or raise memory_overcommit in config.yaml."
        )
    check_memory(remedy)


def check_memory(remedy: str) -> None:
    if (free := psutil.virtual_memory().available) < SPARE_MEMORY:
        raise NoCapacity(f"No capacity: only {free >> 20}m of memory is free. {remedy}.")


def beyond_host(memory: int, cpus: float, host_cpus: int, host_memory: int) -> str | None:
    """Why a host of this size could never give these limits."""
    if memory > host_memory:
        return (
            f"Too little capacity: {format_size(memory)} of memory is more than this host has "
            f"({host_memory >> 20}m). Lower the memory limit."
        )
    if cpus > host_cpus:
        return f"Too little capacity: this host has {host_cpus} CPUs, not {cpus:g}. Lower the CPU limit."
    return None


def check_disk(folder: Path, needed: int = 0) -> None:
    if folder.exists() and shutil.disk_usage(folder).free - needed < SPARE_DISK:
        raise NoCapacity(f"No capacity: the disk of {folder} is nearly full. Free some space on it.")
