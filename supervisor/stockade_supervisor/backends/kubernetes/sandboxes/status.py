"""Puts what is known of a sandbox's pod into the words of the seam. Pure."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from stockade.outcomes import State
from stockade.plan.cluster import EGRESS_LABEL, FENCE
from stockade.plan.sandbox import GATE_CPUS, GATE_MEMORY
from stockade_supervisor.backends.ending import KILLED
from stockade_supervisor.backends.kubernetes.links.answers import PodState
from stockade_supervisor.backends.kubernetes.pods import naming
from stockade_supervisor.backends.kubernetes.pods.departures import amount
from stockade_supervisor.backends.kubernetes.pods.rendering import limits
from stockade_supervisor.backends.kubernetes.pods.seen import AGENT, GATE, SeenPod, seconds
from stockade_supervisor.backends.kubernetes.sandboxes.placement import Placed
from stockade_supervisor.backends.status import AGENT_STATE, Drift, Exit, Kind, Status


class Look(NamedTuple):
    """One look at a sandbox."""

    pod: SeenPod | None
    """The one that was made for it, and no other of its name."""
    state: PodState | None
    """None if its steward has not been heard."""
    ended: bool
    has_volume: bool


def status_of(box: Placed, seen: Look) -> Status:
    pod, state = seen.pod, seen.state
    alive = bool(pod and not (seen.ended or pod.has_ended or pod.is_leaving))
    agent_alive = alive and bool(pod and pod.gate_runs) and (state is None or bool(state.began_at and not state.exit))
    # A claim is deleted only after its pod. Until then its files can still be copied out.
    drifts = [] if seen.has_volume or alive else [Drift(Kind.LOST_VOLUME, "volume", box.volume_name, "missing")]
    if box.record.state is State.RUNNING:
        drifts += _drifts(box, pod, alive=alive, agent_alive=agent_alive)
    return Status(alive, agent_alive, _exit(seen, alive), tuple(drifts), seen)


def _exit(seen: Look, alive: bool) -> Exit | None:
    pod, state = seen.pod, seen.state
    end = pod.first_end(AGENT) if pod else {}
    # Under cgroup v2 the kernel kills the whole container, and only the kubelet can tell why.
    out_of_memory = end.get("reason") == "OOMKilled"
    if state and state.exit and state.began_at:
        told = state.exit
        by_itself = told.by_itself and alive
        out_of_memory = told.out_of_memory or (out_of_memory and told.first_died)
        return Exit(told.code, state.began_at, told.at, out_of_memory, by_itself)
    if end and not alive:
        return Exit(
            KILLED, seconds(end.get("startedAt")), seconds(end.get("finishedAt")) or time.time(), by_itself=False
        )
    return None


def _drifts(box: Placed, pod: SeenPod | None, *, alive: bool, agent_alive: bool) -> Iterator[Drift]:
    if pod and pod.node_is_lost:
        yield Drift(Kind.LOST_NODE, "node", pod.node, "not ready")
    elif pod is None or pod.is_leaving:
        yield Drift(Kind.REMOVED_AGENT, "pod", box.pod_name, "missing")
    elif not alive:
        yield Drift(Kind.STOPPED, "gate.state", "running", "exited")
    else:
        yield from changes(box, pod)
        if not agent_alive:
            yield Drift(Kind.STOPPED, AGENT_STATE, "running", "exited")


def planned_limits(box: Placed) -> dict[str, tuple[int, float]]:
    """Memory and cores, by container."""
    agent = box.plan().agent
    return {AGENT: (agent.memory, agent.cpus), GATE: (GATE_MEMORY, GATE_CPUS)}


def changes(box: Placed, pod: SeenPod) -> Iterator[Drift]:
    """All that Kubernetes lets anybody change in a pod that exists, and that bears on a promise."""
    terms = box.record.terms
    for name, planned in planned_limits(box).items():
        held = pod.container(name).get("resources", {}).get("limits", {})
        for key, field in (("memory", "memory"), ("cpu", "cpus")):
            if (found := amount(held.get(key))) != (expected := amount(limits(*planned)[key])):
                yield Drift(Kind.LIMITS, f"{name}.{field}", _plain(expected), _plain(found))
    for each in pod.containers:
        image = terms.gate_image if each["name"] in (GATE, FENCE) else terms.agent_image
        if each["image"] != image.id:
            yield Drift(Kind.SETTINGS, f"{each['name']}.image", image.id, each["image"])
    labels = naming.metadata("", box.claim.labels("agent"))["labels"] | {
        EGRESS_LABEL: None if box.networked else "none"
    }
    for key, value in labels.items():
        if (label := pod.raw["metadata"].get("labels", {}).get(key)) != value:
            yield Drift(Kind.SETTINGS, f"labels.{key}", value, label)
    for each in pod.raw["spec"].get("ephemeralContainers", ()):
        yield Drift(Kind.INTRUDER, "pod.containers", None, each["name"])


def _plain(number: float) -> float:
    return int(number) if number.is_integer() else number
