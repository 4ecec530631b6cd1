"""Pods that have no record, and end with their link: those of runs, and helpers."""

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import AsyncIterator, Sequence

from stockade.client.wire import Frame
from stockade.errors import StockadeError, Unavailable
from stockade.plan import ROLE_LABEL, Container, profile
from stockade.plan.sandbox import GATE_CPUS, GATE_PIDS
from stockade.spec.units import GIB
from stockade_supervisor.backends.kubernetes.api.client import Json
from stockade_supervisor.backends.kubernetes.cluster import Cluster
from stockade_supervisor.backends.kubernetes.execs.process import PodProcess, spawn_chore
from stockade_supervisor.backends.kubernetes.links.contact import Contact
from stockade_supervisor.backends.kubernetes.links.link import Link
from stockade_supervisor.backends.kubernetes.links.mirror import Mirror
from stockade_supervisor.backends.kubernetes.pods import naming, scripts, starting
from stockade_supervisor.backends.kubernetes.pods.departures import departures
from stockade_supervisor.backends.kubernetes.pods.rendering import Renderer, Shape
from stockade_supervisor.backends.kubernetes.pods.seen import SeenPod
from stockade_supervisor.backends.progress import new_id
from stockade_supervisor.backends.shim import script
from stockade_supervisor.tasks import Tasks

LONGEST_LIFE = 6 * 3600.0
"""For a pod whose supervisor is cut off so that its link never closes."""
_MOST_PRINTED = 4 << 20


async def furnish(link: Link, agent: Container) -> None:
    """Send a new pod the scripts that start its commands."""
    texts = {scripts.SHIM: scripts.shim(of_image=True), scripts.OWN_SHIM: scripts.shim(of_image=False)}
    texts[scripts.ENVIRONMENT] = scripts.environment(agent)
    await asyncio.gather(*(link.put("shared", name, text) for name, text in texts.items()))


async def printed(link: Link, argv: Sequence[str]) -> bytes:
    """The stdout of a short command of Stockade's own. Nothing of the image runs."""
    output = b""
    remote, pulled = await spawn_chore(link, argv, stdin=False, own=True)
    try:
        while len(output) < _MOST_PRINTED:
            output += b"".join(data for source, _, data in remote.pieces(pulled) if source is Frame.STDOUT)
            if remote.is_drained:
                break
            pulled = await remote.pull()
    finally:
        await remote.close()
    if not pulled[0].began:
        raise Unavailable("No process could be made in the pod. It is at its PID limit or its memory limit.")
    return output


class TransientPod:
    """One that has started. It is also a pool's `Waiting`, and its own `shim`."""

    def __init__(self, pods: "TransientPods", asked: Json, contact: Contact, pod: SeenPod) -> None:
        self._pods, self._asked = pods, asked
        self.contact, self.pod, self.id = contact, pod, pod.uid
        self._closing: asyncio.Task[None] | None = None

    @property
    def shim(self) -> "TransientPod":
        return self

    async def answers(self, seconds: float) -> bool:
        """Whether it is still as it was made."""
        pod = self.contact.pod
        return bool(self.contact.link and pod and not (pod.is_leaving or departures(self._asked, pod.raw)))

    async def start(self, what: str, argv: Sequence[str], *, stdin: bool) -> PodProcess:
        line = script.run_line(argv, {}, stdin=stdin)
        return await PodProcess.start(self.contact, self._pods.tasks, what, new_id(), line, stdin=stdin)

    def close(self) -> asyncio.Task[None]:
        """End it, without waiting. When the task is done, its gate's decisions are in the mirror."""
        self._closing = self._closing or self._pods.discard(self.pod)
        return self._closing


class TransientPods:
    """`owned` has the names of those that this supervisor is using. All others are strays."""

    def __init__(self, cluster: Cluster, renderer: Renderer, tasks: Tasks) -> None:
        self._cluster, self._renderer, self.tasks = cluster, renderer, tasks
        self.owned: dict[str, Contact | None] = {}
        cluster.pods.on_change.append(self._pod_changed)

    def new_name(self, role: str) -> str:
        return f"stockade-{self._cluster.home_id}-{role}.{os.urandom(6).hex()}"

    def helper(self, image: str, **more: object) -> Container:
        labels = naming.own_labels(self._cluster.home_id, "helper")
        plain = Container("", image, str(profile.AGENT_UID), GIB, GATE_CPUS, GATE_PIDS, labels)
        return dataclasses.replace(plain, **more)  # type: ignore[arg-type]

    async def launch(self, shape: Shape, mirror: Mirror | None = None) -> TransientPod:
        asked = self._renderer.pod(dataclasses.replace(shape, name=self.new_name(shape.agent.labels[ROLE_LABEL])))
        pod = await self._started(asked)
        try:
            contact = self.owned[pod.name] = Contact(self._cluster, pod.name, pod.uid, mirror, tethered=True)
            link = await contact.linked()
            contact.require_same_time()
            await asyncio.gather(furnish(link, shape.agent), contact.live_for(LONGEST_LIFE))
        except BaseException:
            self.discard(pod)
            raise
        return TransientPod(self, asked, contact, pod)

    @contextlib.asynccontextmanager
    async def running(self, shape: Shape) -> AsyncIterator[TransientPod]:
        """On leaving, nothing runs in it any more."""
        pod = await self.launch(shape)
        try:
            yield pod
        finally:
            await asyncio.wait([pod.close()])

    @contextlib.asynccontextmanager
    async def bare(self, asked: Json) -> AsyncIterator[SeenPod]:
        """Any pod, while it is wanted."""
        pod = await self._started(asked)
        try:
            yield pod
        finally:
            self.discard(pod)

    def discard(self, pod: SeenPod) -> asyncio.Task[None]:
        return self.tasks.spawn(self._remove(pod, self.owned.get(pod.name)), f"remove {pod.name}")

    async def _started(self, asked: Json) -> SeenPod:
        name, made = asked["metadata"]["name"], None
        self.owned[name] = None
        try:
            made = await starting.create(self._cluster, asked)
            return await starting.until_running(self._cluster, made)
        except BaseException:
            if made:
                self.discard(made)
            else:
                del self.owned[name]
            raise

    async def _remove(self, pod: SeenPod, contact: Contact | None) -> None:
        try:
            if contact and await contact.end():
                await contact.collected()
            # The sweep for strays sees to what is left.
            with contextlib.suppress(StockadeError):
                await self._cluster.api.delete(f"pods/{pod.name}", pod.uid, at_once=not contact or contact.ended)
        finally:
            self.owned.pop(pod.name, None)
            if contact:
                await contact.close()

    def _pod_changed(self, found: Json) -> None:
        if contact := self.owned.get(found["metadata"]["name"]):
            contact.look(SeenPod(found))
