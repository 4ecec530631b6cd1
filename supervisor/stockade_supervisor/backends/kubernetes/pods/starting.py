"""Makes a pod, and waits until it runs or it is clear why it will not."""

import contextlib
import time

from stockade.errors import NoCapacity, NotFound, Refused, StockadeError, Unavailable
from stockade.plan.cluster import FENCE
from stockade_supervisor.backends.kubernetes.api.client import CALL_SECONDS, Json
from stockade_supervisor.backends.kubernetes.api.refusals import one_line
from stockade_supervisor.backends.kubernetes.cluster import Cluster
from stockade_supervisor.backends.kubernetes.pods.departures import departures
from stockade_supervisor.backends.kubernetes.pods.seen import AGENT, PREPARE, SeenPod

START_SECONDS = 600.0
"""For all of it, which includes pulling a large image."""
_NOT_PULLED = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName")
_NOT_MADE = ("CreateContainerConfigError", "CreateContainerError", "RunContainerError")
_HOPELESS = ("FailedCreatePodSandBox", "ProvisioningFailed")
_AGENT_REMEDY = "Check the image's platform, limits.memory, and that the runtime lets a process add a seccomp filter."


async def create(cluster: Cluster, asked: Json) -> SeenPod:
    """Raises Refused, and leaves no pod, if the cluster makes another than the one that was asked for."""
    await cluster.require_current()
    made = SeenPod(await cluster.api.call("POST", "pods", json=asked))
    if changed := departures(asked, made.raw):
        await cluster.api.delete(f"pods/{made.name}", made.uid, at_once=True)
        raise Refused(
            f"The cluster changed {', '.join(changed[:5])} of Stockade's pod, so it is not started. Exempt the "
            f"namespace {cluster.api.namespace} from the webhook or policy that does this, such as a service mesh's."
        )
    pods = cluster.pods
    await pods.changed.until(lambda: pods.problem or cluster.pod(made.name, made.uid), CALL_SECONDS)
    return made


async def until_running(cluster: Cluster, made: SeenPod) -> SeenPod:
    """Raises one line, with the remedy. The caller removes a pod that has not started."""
    began, patience = time.monotonic(), cluster.settings.schedule_timeout
    pods = cluster.pods

    def settled() -> bool:
        pod = cluster.pod(made.name, made.uid)
        return bool(pods.problem or pod is None or _runs(pod) or obstacle(pod))

    while True:
        slow = not await pods.changed.until(settled, patience)
        await pods.require_current()
        if (pod := cluster.pod(made.name, made.uid)) is None or pod.is_leaving:
            raise Unavailable(f"The pod {made.name} was deleted while it started. Try again.")
        if error := obstacle(pod):
            raise error
        if _runs(pod):
            return pod
        if slow:
            await _explain_delay(cluster, pod, overdue=time.monotonic() - began > START_SECONDS)


def copy_remarks(pod: SeenPod) -> list[str]:
    """For the user, if the agent's user could not read all of the image's files that its folders start with."""
    if complaint := pod.first_end(PREPARE).get("message"):
        return [
            f"Some of the image's files are missing in the agent's folders ({one_line(complaint)}). On Kubernetes "
            "they are copied as UID 1000: let that user read them."
        ]
    return []


def _runs(pod: SeenPod) -> bool:
    return all("running" in pod.state(each["name"]) for each in pod.raw["spec"]["containers"]) and bool(pod.address)


def obstacle(pod: SeenPod) -> StockadeError | None:
    """What its status shows to be in the way for good."""
    for report in pod.statuses:
        waiting = report.get("state", {}).get("waiting", {})
        why = one_line(waiting.get("message") or waiting.get("reason"))
        if waiting.get("reason") in _NOT_PULLED and "QPS exceeded" not in why:
            return NotFound(
                f"The node {pod.node} cannot pull {report['image']} ({why}). Check its name, and "
                "kubernetes.pull_secrets in config.yaml. `stockade kubernetes push` uploads Stockade's own images."
            )
        if waiting.get("reason") in _NOT_MADE:
            return Unavailable(f"The node {pod.node} cannot start the pod's {report['name']} ({why}). Check that node.")
        if (end := pod.first_end(report["name"])).get("exitCode"):
            return _failed(pod, report["name"], one_line(end.get("message") or end.get("reason")))
    if pod.has_ended:
        why = one_line(pod.status.get("message") or pod.status.get("reason") or "it gave no reason")
        return Unavailable(f"The node {pod.node} ended the pod as it started ({why}). Try again.")
    return None


def _failed(pod: SeenPod, container: str, why: str) -> StockadeError:
    if container == FENCE:
        return Refused(
            f"The node {pod.node} refuses the fence that closes a pod's network ({why}), so no agent is started there. "
            "It needs nftables: check kubernetes.runtime_class and node_selector in config.yaml."
        )
    remedy = _AGENT_REMEDY if container == AGENT else "Check its volume and limits."
    return Unavailable(f"The pod's {container} container failed on the node {pod.node} ({why}). {remedy}")


async def _explain_delay(cluster: Cluster, pod: SeenPod, *, overdue: bool) -> None:
    placed = pod.condition("PodScheduled")
    claims = [each["persistentVolumeClaim"]["claimName"] for each in _volumes(pod) if "persistentVolumeClaim" in each]
    warnings = [each for name in (*claims, pod.name) for each in await _warnings(cluster, name)]
    hopeless = next((each for each in warnings if each.get("reason") in _HOPELESS), None)
    if hopeless is None and placed.get("reason") == "Unschedulable":
        why = one_line(placed.get("message", "").partition(". no new claims")[0].partition(" preemption:")[0])
        remedy = (
            "Set kubernetes.storage_class in config.yaml to a class that makes volumes."
            if "unbound" in why
            else "Ask for less, add a node, or correct kubernetes.node_selector and tolerations in config.yaml."
        )
        raise NoCapacity(f"No capacity: the pod cannot be scheduled ({why}). {remedy}")
    if hopeless or overdue:
        last = hopeless or next(reversed(warnings), {"message": "no event says why"})
        raise Unavailable(
            f"The pod does not start ({one_line(last['message'])}). Check its node, and kubernetes.storage_class and "
            "runtime_class in config.yaml."
        )


def _volumes(pod: SeenPod) -> list[Json]:
    return list(pod.raw["spec"].get("volumes", ()))


async def _warnings(cluster: Cluster, name: str) -> list[Json]:
    """Of the object that has this name now."""
    found = cluster.pods.objects.get(name) or cluster.claims.objects.get(name)
    with contextlib.suppress(Refused):
        if found and found.get("status", {}).get("phase") == "Pending":
            selector = f"involvedObject.uid={found['metadata']['uid']},type=Warning"
            return (await cluster.api.listing("events", {"fieldSelector": selector}))[0]
    return []
