"""The images of sandboxes and runs, with what a plan needs to know of them."""

import asyncio
import dataclasses
import re
import time
import weakref

from stockade.errors import NotFound
from stockade.plan import Image
from stockade.plan.environment import DEFAULT_PATH
from stockade.plan.profile import AGENT_HOME
from stockade.spec.sandbox import SandboxSpec
from stockade_egress.pod.layout import BUSYBOX
from stockade_supervisor.backends.base import Notify, Recipe, Upload
from stockade_supervisor.backends.image_contents import OWN_CONTENTS, look_into
from stockade_supervisor.backends.kubernetes import lacking
from stockade_supervisor.backends.kubernetes.cluster import Cluster
from stockade_supervisor.backends.kubernetes.images.registry import Unreadable, read_image
from stockade_supervisor.backends.kubernetes.links.link import Link
from stockade_supervisor.backends.kubernetes.pods.rendering import Shape
from stockade_supervisor.backends.kubernetes.pods.transient import TransientPods, printed
from stockade_supervisor.journal import Journal

OWN_SETTINGS = {
    "env": (f"PATH={DEFAULT_PATH}:{AGENT_HOME}/.local/bin", "LANG=C.UTF-8"),
    "command": ("sleep", "infinity"),
}
"""Those of images/agent/Dockerfile."""
_DEFAULT_IMAGE = re.compile(r"(docker\.io/)?stockade/agent(:latest)?")
_NOT_THE_IMAGES = re.compile(r"(_stockade_|KUBERNETES_).*|(HOME|HOSTNAME|PWD|OLDPWD|SHLVL|_)=.*", re.DOTALL)
_TAG_SECONDS = 30.0
"""How long runs go by what a tag meant."""
_KIND, _MOST_REMEMBERED = "image", 256
_PAGE = 4096


class _PodFiles:
    """The `ImageFiles` of a pod, as the agent's user sees them. Only BusyBox runs."""

    def __init__(self, link: Link) -> None:
        self._link = link

    async def shell(self, line: str, *arguments: str) -> bytes:
        return await printed(self._link, [BUSYBOX, "sh", "-c", line, "sh", *arguments])

    async def read(self, path: str, most: int) -> bytes:
        return await self.shell('[ -f "$1" ] && head -c "$2" "$1"', path, str(most))

    async def size(self, path: str, most: int) -> int:
        total = f"awk '{{ total += (int($1 / {_PAGE}) + 1) * {_PAGE} }} END {{ printf \"%.0f\", total }}'"
        return int(await self.shell(f'find "$1/" -mindepth 1 -exec stat -c %s {{}} + | {total}', path) or 0)

    async def is_folder(self, path: str) -> bool | None:
        found = await self.shell('[ -d "$1" ] && echo folder || { [ -e "$1" ] && echo file; }', path)
        return found == b"folder\n" if found else None


class ClusterImages:
    """The `Images` of a cluster. It looks into each image once, and the journal remembers what it saw."""

    def __init__(self, cluster: Cluster, pods: TransientPods, journal: Journal, gate: str, agent: str) -> None:
        self._cluster, self._pods, self._journal = cluster, pods, journal
        self.gate = Image(gate, gate)
        self.own_agent = Image(agent, agent, contents=OWN_CONTENTS, **OWN_SETTINGS)  # type: ignore[arg-type]
        self._known = {key: Image.from_dict(facts) for key, facts in journal.documents(_KIND).items()}
        self._tags: dict[str, tuple[Image | Unreadable, float]] = {}
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    async def require_program(self, spec: SandboxSpec) -> None:
        """Raises NotFound if only the registry could say what the sandbox is to run."""
        if spec.entrypoint is None and not self._is_own(spec.image):
            found = await self._from_registry(str(spec.image), fresh=True)
            if isinstance(found, Unreadable):
                raise NotFound(
                    f"The image {spec.image} cannot be pulled from its registry ({found}). Check its name, and "
                    "kubernetes.pull_secrets in config.yaml. If only the nodes have it or can pull it, give the "
                    "spec an `entrypoint`, or [] for none."
                )

    async def agent(self, reference: str | None, *, fresh: bool = False) -> Image:
        if image := await self._without_pod(reference, fresh=fresh):
            return image
        image = await self._as_named(str(reference), fresh=False)
        async with self._locks.setdefault(image.id, asyncio.Lock()):
            if image.id not in self._known:
                self._remember(await self._look_into(image))
        return dataclasses.replace(self._known[image.id], reference=image.reference)

    async def resolve(self, reference: str | None) -> tuple[Image, Image]:
        return self.gate, await self.agent(reference)

    async def describe(self, reference: str | None, *, prepare: bool) -> dict[str, object]:
        agent = await (self.agent if prepare else self._without_pod)(reference, fresh=True)
        return {
            "notices": [],
            "gate": dataclasses.asdict(self.gate),
            "gate_reference": self.gate.reference,
            "agent": agent and dataclasses.asdict(agent),
            "agent_reference": agent.reference if agent else reference,
        }

    async def build(self, recipe: Recipe, upload: Upload, notify: Notify) -> str:
        raise lacking.refusal("build")

    async def discard(self, name: str | None = None, reference: str | None = None) -> None:
        """Nothing was built."""

    def _is_own(self, reference: str | None) -> bool:
        return reference in (None, self.own_agent.id) or bool(_DEFAULT_IMAGE.fullmatch(str(reference)))

    async def _without_pod(self, reference: str | None, *, fresh: bool) -> Image | None:
        if self._is_own(reference):
            return self.own_agent
        image = await self._as_named(str(reference), fresh=fresh)
        known = self._known.get(image.id)
        return known and dataclasses.replace(known, reference=image.reference)

    async def _as_named(self, reference: str, *, fresh: bool) -> Image:
        found = await self._from_registry(reference, fresh=fresh)
        return found if isinstance(found, Image) else Image(reference, reference)

    async def _from_registry(self, reference: str, *, fresh: bool) -> Image | Unreadable:
        now = time.monotonic()
        self._tags = {name: known for name, known in self._tags.items() if known[1] > now}
        if fresh or reference not in self._tags:
            try:
                found: Image | Unreadable = await read_image(self._cluster.api, self._cluster.settings, reference)
            except Unreadable as error:
                # An outage of the registry must not pass for another image, which would replace a stack's pods.
                pinned = (each for each in reversed(self._known.values()) if each.reference == reference != each.id)
                found = next(pinned, error)
            self._tags[reference] = found, now + _TAG_SECONDS
        return self._tags[reference][0]

    async def _look_into(self, image: Image) -> Image:
        async with self._pods.running(Shape("", self._pods.helper(image.id))) as pod:
            files = _PodFiles(await pod.contact.linked())
            if not image.env:
                # The registry was not to be had. A container shows these two of an image's settings.
                workdir, *env = (
                    (await files.shell("pwd -P | tr '\\n' '\\0'; env -0")).decode(errors="replace").split("\0")
                )
                kept = tuple(each for each in env if each and not _NOT_THE_IMAGES.fullmatch(each))
                image = dataclasses.replace(image, env=kept, workdir=workdir.rstrip("/"))
            return await look_into(files, image)

    def _remember(self, image: Image) -> None:
        self._known[image.id] = image
        self._journal.put(_KIND, image.id, dataclasses.asdict(image))
        if len(self._known) > _MOST_REMEMBERED:
            self._journal.delete(_KIND, self._known.pop(next(iter(self._known))).id)
