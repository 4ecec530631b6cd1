"""Finds images, and builds Stockade's own when they are missing. Homes on one engine share them."""

import asyncio
import contextlib
import fcntl
import re
from collections.abc import AsyncIterator

from stockade.errors import NotFound, Unavailable
from stockade.host.home import offline, tool_cache
from stockade.plan import Image
from stockade_supervisor.backends.base import Notify
from stockade_supervisor.backends.docker.engine import Engine, EngineRefused
from stockade_supervisor.backends.docker.engine.build_log import BuildFailed
from stockade_supervisor.backends.docker.images import base
from stockade_supervisor.backends.docker.images.contexts import context, offline_archive

_DEFAULT_IMAGE = re.compile(r"(docker\.io/)?stockade/agent(:latest)?")


def _unheard(_: str) -> None:
    pass


def own_reference(name: str) -> str:
    """The tag of Stockade's own `agent`, `gate`, `pod-gate` or `supervisor` image. It needs no engine."""
    return context(name).reference


class ImageStore:
    """Each method returns an image that is on the engine, or raises NotFound. `notify` hears of slow steps."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._images = engine, engine.images

    async def gate(self, notify: Notify = _unheard) -> Image:
        return await self.own("gate", notify)

    async def agent(self, reference: str | None, notify: Notify = _unheard) -> Image:
        """The named image, pulled if need be, or Stockade's own."""
        await self._engine.require_supported()
        if reference is None:
            return await self.own("agent", notify)
        if image := await self._images.inspect(reference):
            return image
        if _DEFAULT_IMAGE.fullmatch(reference):
            # The name is this engine's own. Whoever holds it in a registry is a stranger.
            await self.prepare(notify)
            return await self._present(reference)
        why = "STOCKADE_OFFLINE forbids pulling it"
        if not offline():
            notify(f"Pulling {reference}.")
            try:
                await self._images.pull(reference)
                return await self._present(reference)
            except EngineRefused as error:
                why = f"pulling it failed ({error.detail})"
        raise NotFound(
            f"The image {reference} is not on this engine, and {why}. Check its name, or use "
            "`docker login`, `docker pull`, `docker build` or `docker load`."
        )

    async def base(self, reference: str, notify: Notify = _unheard) -> Image:
        """An image that a Dockerfile names. `stockade/agent` is that of this release."""
        if _DEFAULT_IMAGE.fullmatch(reference):
            await self.prepare(notify)
        return await self.agent(reference, notify)

    async def prepare(self, notify: Notify = _unheard) -> None:
        """Have both of Stockade's images, and let users' Dockerfiles say `FROM stockade/agent`."""
        await self._engine.require_supported()
        await self.gate(notify)
        await self._images.tag((await self.agent(None, notify)).id, "stockade/agent", "latest")

    async def own(self, name: str, notify: Notify) -> Image:
        """One of Stockade's images, by the name of its folder in `images/`."""
        reference = own_reference(name)
        if image := await self._images.inspect(reference):
            return image
        notify(f"Building Stockade's {name} image. This happens once.")
        async with _build_lock():
            if not await self._images.inspect(reference):
                await self._build(name, notify)
                await self._images.tag(reference, f"stockade/{name}", "latest")
        return await self._present(reference)

    async def _build(self, name: str, notify: Notify) -> None:
        reference, archive = context(name)
        if offline():
            return await self._build_from_mirrors(name, notify)
        try:
            if not await self._images.inspect(base.PUBLIC_BASE):
                await self._images.pull(base.PUBLIC_BASE)
            return await self._images.build(archive, reference, {"BASE": base.PUBLIC_BASE}, network=True)
        except (EngineRefused, BuildFailed) as error:
            first = error
        notify(f"Could not build on {base.PUBLIC_BASE}; using this host's package mirrors instead. {first}")
        try:
            await self._build_from_mirrors(name, notify)
        except Unavailable as error:
            # Not every caller hears notices once there is an error, and the first reason is the one to mend.
            both = f"Could not build on {base.PUBLIC_BASE}. {first}\nNor from this host's package mirrors. {error}"
            raise Unavailable(both) from error

    async def _build_from_mirrors(self, name: str, notify: Notify) -> None:
        if not await self._images.inspect(base.REFERENCE):
            notify("Preparing the base image from this host's package mirrors. This can take a minute.")
            with (await base.root_archive()).open("rb") as root:
                await self._images.import_root(root, base.REFERENCE)
        archive = await asyncio.to_thread(offline_archive, name)
        await self._images.build(archive, own_reference(name), {"BASE": base.REFERENCE}, network=False)

    async def _present(self, reference: str) -> Image:
        if image := await self._images.inspect(reference):
            return image
        raise NotFound(f"The image {reference} was removed as soon as it arrived. Try again.")


@contextlib.asynccontextmanager
async def _build_lock() -> AsyncIterator[None]:
    """One build at a time among a user's supervisors: a second would move the tag to another image id."""
    tool_cache().mkdir(parents=True, exist_ok=True)
    with (tool_cache() / "images.lock").open("w") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                await asyncio.sleep(0.2)
        yield
