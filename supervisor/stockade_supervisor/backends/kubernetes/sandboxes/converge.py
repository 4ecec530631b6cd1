"""Gives a sandbox a pod that runs as planned, and ends that pod. Creating, starting and every repair take this way."""

import asyncio
import contextlib
import time

from stockade.errors import Conflict, StockadeError, Unavailable
from stockade_supervisor.backends.base import Lost
from stockade_supervisor.backends.kubernetes.api.refusals import Rejected
from stockade_supervisor.backends.kubernetes.cluster import Cluster
from stockade_supervisor.backends.kubernetes.links.answers import Stated
from stockade_supervisor.backends.kubernetes.links.contact import Contact
from stockade_supervisor.backends.kubernetes.links.contacts import Contacts
from stockade_supervisor.backends.kubernetes.pods import pid_limits, scripts, starting
from stockade_supervisor.backends.kubernetes.pods.rendering import Renderer
from stockade_supervisor.backends.kubernetes.pods.seen import AGENT, SeenPod
from stockade_supervisor.backends.kubernetes.pods.transient import furnish
from stockade_supervisor.backends.kubernetes.sandboxes.files import ClaimFiles
from stockade_supervisor.backends.kubernetes.sandboxes.placement import Placed, store
from stockade_supervisor.backends.kubernetes.sandboxes.status import planned_limits
from stockade_supervisor.backends.kubernetes.sandboxes.volumes import Volumes
from stockade_supervisor.backends.status import Kind, Status
from stockade_supervisor.journal.queries import iso
from stockade_supervisor.records.store import Records
from stockade_supervisor.vault import Vault

_LEAVING_SECONDS = 30
_HEARING_SECONDS = 10


class Converger:
    """Callers hold the sandbox's lock."""

    def __init__(
        self,
        cluster: Cluster,
        renderer: Renderer,
        contacts: Contacts,
        volumes: Volumes,
        files: ClaimFiles,
        limits: pid_limits.PidLimits,
        records: Records,
        vault: Vault,
    ) -> None:
        self._cluster, self._renderer, self._contacts, self._volumes = cluster, renderer, contacts, volumes
        self._files, self._limits, self._records, self._vault = files, limits, records, vault

    async def converge(self, box: Placed, seen: Status, *, new_ttl: bool) -> Placed:
        """As `Backend.converge`. Limits are mended in place, and all else with a new pod."""
        self._contacts.gate(box.record).open()
        can_stay = seen.agent_alive and not new_ttl and all(each.kind is Kind.LIMITS for each in seen.drifts)
        if can_stay and (not seen.drifts or await self._resized(box)):
            return box
        await self._volumes.require(box.name)
        box = await self.clear(box)
        self._require_room(box)
        self._require_values(box)
        if box.record.seed:
            await self._files.fill(box)
            box = Placed.of(self._records.insist(box.name, seed=None))
        # A pod that vanished unseen may run on. Only its own node knows, so no other gets the next one.
        doubted = box.node if not (box.pod_ended or new_ttl) and time.time() < box.record.deadline else None
        try:
            return await self._start(box, doubted, new_ttl)
        except StockadeError as error:
            if (now := Placed.of(self._records.require(box.name))).pod_uid != box.pod_uid:
                await self._withdraw(now, box)
            if doubted:
                raise Conflict(
                    f"The last pod of {box.name} may still run on the node {doubted}, so no other node gets it before "
                    f"{iso(box.record.deadline)}. {error}"
                ) from error
            raise

    async def halt(self, box: Placed, grace: float) -> float | None:
        """As `Backend.halt`. The pod stays, for its logs, unless only its deletion can end it."""
        if (contact := self._contacts.of(box.record)) is None:
            return None
        if grace and not contact.is_over:
            with contextlib.suppress(StockadeError):
                await (await contact.linked()).tell("terminate")
                await contact.changed.until(lambda: contact.is_over or contact.state.exit, grace)
        if await contact.end():
            await contact.collected()
        elif await self._cluster.api.delete(f"pods/{box.pod_name}", contact.uid) and not _is_lost(contact.pod):
            await contact.changed.until(lambda: contact.is_over, _HEARING_SECONDS)
        if contact.ended and not box.pod_ended:
            store(self._records, box.name, pod_ended=True)
        return contact.state.exit.at if contact.state.exit else time.time() if contact.ended else None

    async def clear(self, box: Placed) -> Placed:
        """End and delete any pod of its name. One on a lost node stays until that node, or a person, says so."""
        pods, name = self._cluster.pods, box.pod_name
        await self.halt(box, 0)
        box = Placed.of(self._records.get(box.name) or box.record)
        if found := await pods.fresh(name):
            pod = SeenPod(found)
            is_over = pod.is_empty or not pod.node or (pod.uid == box.pod_uid and box.pod_ended)
            await self._cluster.api.delete(f"pods/{name}", pod.uid, at_once=is_over)

            def is_settled() -> bool:
                left = self._cluster.pod(name)
                return left is None or (left.node_is_lost and left.is_leaving)

            await pods.changed.until(is_settled, _LEAVING_SECONDS)
            # One that has lost the home's label is not watched.
            give_up = time.monotonic() + _LEAVING_SECONDS
            while name not in pods.objects and not is_over and time.monotonic() < give_up and await pods.fresh(name):
                await asyncio.sleep(0.5)
        await self._contacts.hang_up(box.name)
        return box

    async def _resized(self, box: Placed) -> bool:
        """False if the cluster will not do that."""
        patch: dict[str, list[object]] = {"initContainers": [], "containers": []}
        for name, planned in planned_limits(box).items():
            mended = {"name": name, "resources": self._renderer.resources(*planned)}
            patch["initContainers" if name == AGENT else "containers"].append(mended)
        kind = {"Content-Type": "application/strategic-merge-patch+json"}
        try:
            made = await self._cluster.api.call(
                "PATCH", f"pods/{box.pod_name}/resize", json={"spec": patch}, headers=kind
            )
        except Rejected:
            return False

        def is_heard() -> bool:
            pod = self._cluster.pod(box.pod_name)
            return not pod or pod.raw["spec"] == made["spec"]

        return await self._cluster.pods.changed.until(is_heard, _HEARING_SECONDS)

    async def _start(self, box: Placed, node: str | None, new_ttl: bool) -> Placed:
        name, terms = box.name, box.record.terms
        made = await starting.create(self._cluster, self._renderer.pod(box.shape(node), terms.gate_image.id))
        store(self._records, name, pod_uid=made.uid)
        pod = await starting.until_running(self._cluster, made)
        contact = self._contacts.of(box.record)
        assert contact, "it has a pod now"
        link = await contact.linked()
        contact.require_same_time()
        pids = await self._limits.of(pod.node, link)
        remarks = [*pid_limits.remarks(pids, box.spec.limits.pids, pod.node), *starting.copy_remarks(pod)]
        await self._volumes.require_quota(box, link)
        agent = box.plan(self._vault.passed(name)).agent
        await asyncio.gather(furnish(link, agent), link.put("shared", scripts.PROGRAM, scripts.program(agent)))
        await self._contacts.gate(box.record).configure(terms.spec, terms.extra_ca, wait=True)
        box = store(self._records, name, node=pod.node, pod_ended=False, pids=pids, remarks=remarks)
        box = Placed.of(self._records.begin_ttl(name)) if new_ttl else box
        await self._begin(contact, box.record.deadline)
        return box

    async def _begin(self, contact: Contact, deadline: float) -> None:
        await contact.set_deadline(deadline)
        try:
            contact.take((await (await contact.linked()).ask(Stated, "begin", script=scripts.PROGRAM))[0].state)
        except StockadeError as error:
            # A TTL can be over before the pod is ready. The expiry then says so.
            if time.time() < deadline:
                raise Unavailable(f"The agent in the pod {contact.name} did not start. {error}") from error

    async def _withdraw(self, box: Placed, before: Placed) -> None:
        """Delete a pod that did not start. What was known of the one before it stays."""
        with contextlib.suppress(StockadeError):
            await self._cluster.api.delete(
                f"pods/{box.pod_name}", box.pod_uid, at_once=box.pod_ended and before.pod_ended
            )
            pods = self._cluster.pods
            await pods.changed.until(
                lambda: not (pod := self._cluster.pod(box.pod_name)) or pod.is_leaving, _HEARING_SECONDS
            )

    def _require_room(self, box: Placed) -> None:
        if (pod := self._cluster.pod(box.pod_name)) and pod.node_is_lost:
            raise Lost(
                f"Its node {pod.node} is lost, and the agent may run on there until its deadline, so it is not started "
                f"elsewhere. When the node is back, `stockade start {box.name}` starts it."
            )
        if pod:
            raise Conflict(
                f"The last pod of {box.name} is still being deleted. Check its node {pod.node}, and try again."
            )

    def _require_values(self, box: Placed) -> None:
        missing = set(box.spec.secret_names) - self._vault.secrets(box.name).keys()
        if missing := missing | set(box.spec.pass_env if self._vault.passed(box.name) is None else ()):
            raise Lost(
                f"The keys of {box.name} were held in memory, and are gone. "
                f"Set {', '.join(sorted(missing))}, and run `stockade start {box.name}`."
            )


def _is_lost(pod: SeenPod | None) -> bool:
    return bool(pod and pod.node_is_lost)
