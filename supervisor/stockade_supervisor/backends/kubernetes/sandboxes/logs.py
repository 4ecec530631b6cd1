"""What an agent or its gate has printed. Kubernetes keeps stdout and stderr as one."""

from collections.abc import AsyncIterator

from stockade.client.wire import Frame
from stockade.errors import Conflict
from stockade_supervisor.backends.kubernetes.cluster import Cluster
from stockade_supervisor.backends.kubernetes.links.mirror import is_for_supervisor
from stockade_supervisor.backends.kubernetes.pods.seen import AGENT, GATE
from stockade_supervisor.backends.kubernetes.sandboxes.placement import Placed


async def read_log(
    cluster: Cluster, box: Placed, *, gate: bool, follow: bool, tail: int | None
) -> AsyncIterator[tuple[Frame, bytes]]:
    """As `Backend.logs`."""
    await cluster.pods.require_current()
    if (pod := cluster.pod(box.pod_name)) is None:
        raise Conflict(f"{box.name} has no pod, and its log has gone with the last one.")
    query = {"container": GATE if gate else AGENT} | ({} if tail is None else {"tailLines": str(tail)})
    # The kubelet starts a sidecar again, which then only waits.
    again = not gate and pod.report(AGENT).get("restartCount", 0) > 0
    query |= {"previous": "true"} if again else {"follow": "true"} if follow else {}
    async with cluster.api.open("GET", f"pods/{pod.name}/log", query, lasting=True) as reply:
        async for data in reply.content if gate else reply.content.iter_any():
            if not (gate and is_for_supervisor(data)):
                yield Frame.STDOUT, data
