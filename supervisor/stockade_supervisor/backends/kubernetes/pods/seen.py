"""Reads what the API server says of a pod. Pure."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from stockade_supervisor.backends.kubernetes.api.client import Json

AGENT, GATE, PREPARE = "agent", "gate", "prepare"


def seconds(stamp: str | None) -> float:
    return datetime.fromisoformat(stamp).timestamp() if stamp else 0.0


@dataclass(frozen=True)
class SeenPod:
    """`raw` is the whole object."""

    raw: Json

    @property
    def name(self) -> str:
        return str(self.raw["metadata"]["name"])

    @property
    def uid(self) -> str:
        return str(self.raw["metadata"]["uid"])

    @property
    def node(self) -> str:
        return str(self.raw["spec"].get("nodeName", ""))

    @property
    def address(self) -> str:
        return str(self.status.get("podIP", ""))

    @property
    def status(self) -> Json:
        return dict(self.raw.get("status", {}))

    @property
    def is_leaving(self) -> bool:
        return "deletionTimestamp" in self.raw["metadata"]

    @property
    def has_ended(self) -> bool:
        """Its gate has, or will never start. The agent does not outlast that."""
        return self.status.get("phase") in ("Succeeded", "Failed") or "terminated" in self.state(GATE)

    @property
    def is_empty(self) -> bool:
        """Its kubelet says that nothing runs any more. Others can mark a pod as failed without knowing that."""
        running = any("running" in each.get("state", {}) for each in self.statuses)
        return self.status.get("phase") in ("Succeeded", "Failed") and not running

    @property
    def gate_runs(self) -> bool:
        return "running" in self.state(GATE) and not self.has_ended

    @property
    def node_is_lost(self) -> bool:
        """Its phase stays `Running` then. The node's controller changes `Ready` alone, which no kubelet would."""
        ready, containers = (self.condition(kind).get("status") for kind in ("Ready", "ContainersReady"))
        return (ready, containers) == ("False", "True") and not self.raw["spec"].get("readinessGates")

    @property
    def containers(self) -> list[Json]:
        return [*self.raw["spec"].get("initContainers", ()), *self.raw["spec"]["containers"]]

    @property
    def statuses(self) -> list[Json]:
        return [*self.status.get("initContainerStatuses", ()), *self.status.get("containerStatuses", ())]

    def container(self, name: str) -> Json:
        return _named(self.containers, "name", name)

    def condition(self, kind: str) -> Json:
        return _named(self.status.get("conditions", ()), "type", kind)

    def report(self, container: str) -> Json:
        return _named(self.statuses, "name", container)

    def state(self, container: str) -> Json:
        return dict(self.report(container).get("state", {}))

    def first_end(self, container: str) -> Json:
        """How it ended, even if the kubelet has started it again since."""
        earlier = self.report(container).get("lastState", {}).get("terminated")
        return dict(earlier or self.state(container).get("terminated", {}))


def _named(items: Any, key: str, value: str) -> Json:
    return next((each for each in items if each.get(key) == value), {})
