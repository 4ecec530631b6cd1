"""Holds a node's podPidsLimit against a spec's `pids`. A pod's own spec cannot set such a limit."""

import time

from stockade.errors import Refused
from stockade.spec.sandbox import DEFAULT_PIDS
from stockade_egress.pod.layout import MOST_PIDS
from stockade_supervisor.backends.kubernetes.links.answers import PidLimit
from stockade_supervisor.backends.kubernetes.links.link import Link

_TRUSTED_SECONDS = 600
_MEASURING_SECONDS = 120


class PidLimits:
    """Each node is measured from inside a new pod, before anything of an agent runs in it."""

    def __init__(self) -> None:
        self._measured: dict[str, tuple[int, float]] = {}

    async def of(self, node: str, link: Link) -> int:
        """Raises Refused for a node without a limit."""
        known, until = self._measured.get(node, (0, 0.0))
        if time.monotonic() < until:
            return known
        if (limit := (await link.ask(PidLimit, "pids", seconds=_MEASURING_SECONDS))[0].limit) is None:
            raise Refused(
                f"The node {node} does not limit a pod's processes, so a fork bomb would take it down. Set its "
                f"kubelet's podPidsLimit to at most {MOST_PIDS}, like {DEFAULT_PIDS}."
            )
        self._measured[node] = limit, time.monotonic() + _TRUSTED_SECONDS
        return limit


def remarks(limit: int, asked: int, node: str) -> list[str]:
    """Raises Refused if the caller has chosen a tighter limit than the node's."""
    if asked < limit and asked != DEFAULT_PIDS:
        raise Refused(
            f"pids: The node {node} lets each pod have {limit} processes, and Kubernetes cannot give one pod fewer. "
            "Leave pids out, or have the operator lower the kubelet's podPidsLimit."
        )
    if asked == limit:
        return []
    return [f"The PID limit is {limit}, not {asked}: on Kubernetes it is the podPidsLimit of the node, {node}."]
