"""The images of sandboxes and runs, with what a plan needs to know of their files."""

import asyncio
import contextlib
import dataclasses
import functools
import weakref
from collections.abc import AsyncIterator

from stockade.plan import Image
from stockade_supervisor.backends.base import Notify
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.archives import Archives
from stockade_supervisor.backends.docker.helpers.launcher import Helpers
from stockade_supervisor.backends.docker.images.builder import Builder
from stockade_supervisor.backends.docker.images.store import ImageStore, own_reference
from stockade_supervisor.backends.docker.images.unwanted import UnwantedImages
from stockade_supervisor.backends.image_contents import OWN_CONTENTS, look_into

_MOST_REMEMBERED = 1024


class _ContainerFiles:
    """The `ImageFiles` of a container that never starts."""

    def __init__(self, archives: Archives, ref: str) -> None:
        self._find = functools.partial(archives.find, ref)
        self.read, self.size = functools.partial(archives.read, ref), functools.partial(archives.size, ref)

    async def is_folder(self, path: str) -> bool | None:
        return found.is_folder if (found := await self._find(path)) else None


class ImageCatalogue:
    """The `Images` of a Docker engine. It looks into each image once."""

    def __init__(
        self, engine: Engine, store: ImageStore, builder: Builder, unwanted: UnwantedImages, helpers: Helpers
    ) -> None:
        self._engine, self._store, self._unwanted, self._helpers = engine, store, unwanted, helpers
        self._known: dict[str, Image] = {}
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self.build, self.gate = builder.image, store.gate

    async def agent(self, reference: str | None, notify: Notify) -> Image:
        return await self._with_contents(await self._store.agent(reference, notify))

    @contextlib.asynccontextmanager
    async def exported(self, image: Image) -> AsyncIterator[AsyncIterator[bytes]]:
        """All its files, as one tar archive."""
        async with self._helpers.unstarted(image.id) as ref, self._engine.archives.exported(ref) as pieces:
            yield pieces

    async def resolve(self, reference: str | None) -> tuple[Image, Image]:
        agent = await self._with_contents(await self._store.agent(reference))
        return await self.gate(), agent

    async def describe(self, reference: str | None, *, prepare: bool) -> dict[str, object]:
        notices: list[str] = []
        if prepare:
            await self._store.prepare(notices.append)
            await self._store.agent(reference, notices.append)
        answer: dict[str, object] = {"notices": notices}
        for role, named in (("gate", own_reference("gate")), ("agent", reference or own_reference("agent"))):
            image = await self._engine.images.inspect(named)
            if image and role == "agent":
                image = await self._with_contents(image)
            answer |= {role: image and dataclasses.asdict(image), f"{role}_reference": named}
        return answer

    async def discard(self, name: str | None = None, reference: str | None = None) -> None:
        built = self._unwanted.prefix
        named = [name and built + name, reference if reference and reference.startswith(built) else None]
        await self._unwanted.discard(*filter(None, named))

    async def _with_contents(self, image: Image) -> Image:
        if image.reference == own_reference("agent"):
            return dataclasses.replace(image, contents=OWN_CONTENTS)
        known = self._known
        if image.id not in known:
            async with self._locks.setdefault(image.id, asyncio.Lock()):
                if image.id not in known:
                    async with self._helpers.unstarted(image.id) as ref:
                        known[image.id] = await look_into(_ContainerFiles(self._engine.archives, ref), image)
        found = dataclasses.replace(known[image.id], reference=image.reference)
        if len(known) > _MOST_REMEMBERED:
            del known[next(iter(known))]
        return found
