"""Compares what exists with the plan. Pure."""

import math
from collections.abc import Iterator

from stockade.plan import Container, Image, Plan
from stockade_supervisor.backends.docker.engine import Difference, SeenContainer
from stockade_supervisor.backends.docker.engine.seen import LIMIT_FIELDS, UPDATABLE_FIELDS
from stockade_supervisor.backends.docker.sandboxes.observation import Observation
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.status import Drift, Kind

_LIMITS = (*LIMIT_FIELDS, "cpu_quota")
# How Docker lists a network's endpoint that is in no container, as the agent's own is while it starts or stops.
_BARE_ENDPOINT = "ep-"


def compare(box: Placed, seen: Observation) -> list[Drift]:
    """Everything in which a sandbox that should be running departs from its plan."""
    plan = box.plan()
    return [
        *lost_volume(plan, seen),
        *_of_networks(box, plan, seen),
        *(
            each
            for role, made in plan.containers.items()
            for each in _of_container(box, role, made, seen.container(role))
        ),
        *(each for role, made in plan.containers.items() for each in unenforced_limits(role, made, seen)),
        *([Drift(Kind.LOST_KEYS, "gate.keys", sorted(box.spec.secret_names), "deleted")] if seen.keys_lost else []),
    ]


def unenforced_limits(role: str, planned: Container, seen: Observation) -> Iterator[Drift]:
    """Limits that Docker shows as planned, and the kernel does not hold. systemd, for one, rewrites cgroups."""
    container = seen.container(role)
    held = seen.limits.get(container.id) if container else None
    broken = [name for name, kept in held.keeps(planned).items() if not kept] if held else []
    if container and broken and not any(each.field in _LIMITS for each in container.differences(planned)):
        for name in broken:
            expected, found = 0 if name == "swap" else getattr(planned, name), getattr(held, name)
            yield Drift(Kind.LIMITS, f"{role}.{name}", expected, "unlimited" if found == math.inf else found)


def lost_volume(plan: Plan, seen: Observation) -> Iterator[Drift]:
    if seen.volume is None or seen.volume.differences(plan.volume):
        yield Drift(Kind.LOST_VOLUME, "volume", plan.volume.name, "another volume" if seen.volume else "missing")


def fixed_differences(planned: Container, seen: SeenContainer) -> list[Difference]:
    """Those that only a new container can mend."""
    return [difference for difference in seen.differences(planned) if difference.field not in UPDATABLE_FIELDS]


def env_differences(planned: Container, image: Image, seen: SeenContainer, unknown: tuple[str, ...] = ()) -> list[str]:
    """Names only, since the values may be secret. `unknown` are names whose values are not at hand."""
    expected = image.variables | dict(planned.env)
    names = (expected.keys() | seen.env.keys()) - set(unknown)
    return sorted(name for name in names if expected.get(name) != seen.env.get(name))


def _of_networks(box: Placed, plan: Plan, seen: Observation) -> Iterator[Drift]:
    for planned in plan.networks:
        role = "inner" if planned.internal else "outer"
        network = seen.networks[planned.name]
        if network is None:
            yield Drift(Kind.REMOVED_NETWORK, f"{role} network", planned.name, "missing")
            continue
        for field, expected, found in network.differences(planned):
            yield Drift(Kind.SETTINGS, f"{role} network.{field}", expected, found)
        # Any third party on the agent's network could be a way round the gate.
        for member, name in network.members.items() if planned.internal else ():
            if member not in (box.gate_id, box.agent_id) and not member.startswith(_BARE_ENDPOINT):
                yield Drift(Kind.INTRUDER, f"{role} network.members", "the gate and the agent", name)


def _of_container(box: Placed, role: str, planned: Container, seen: SeenContainer | None) -> Iterator[Drift]:
    if seen is None:
        yield Drift(Kind(f"removed_{role}"), role, "running", "missing")
        return
    if seen.status != (status := "paused" if box.stays_frozen(role) else "running"):
        kind = Kind.PAUSED if seen.status in ("paused", "running") else Kind.STOPPED
        yield Drift(kind, f"{role}.state", status, seen.status)
    if seen.name != planned.name:
        yield Drift(Kind.RENAMED, f"{role}.name", planned.name, seen.name)
    for field, expected, found in seen.differences(planned):
        kind = Kind.RESTART_POLICY if field == "restart_policy" else Kind.SETTINGS
        yield Drift(Kind.LIMITS if field in _LIMITS else kind, f"{role}.{field}", expected, found)
    for name in seen.networks.keys() - planned.networks.keys():
        yield Drift(Kind.EXTRA_NETWORK, f"{role}.networks", sorted(planned.networks), name)
    for name, address in planned.networks.items():
        if seen.networks.get(name) != address:
            yield Drift(Kind.MISSING_NETWORK, f"{role}.networks.{name}", address, seen.networks.get(name))
