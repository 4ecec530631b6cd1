"""Builds callers' Dockerfiles. An image is named for all that went into it, so the engine itself is the cache."""

import asyncio
import hashlib
import json
import re
import tarfile
import tempfile
import time
from dataclasses import dataclass, field

import structlog

from stockade.errors import InvalidInput, NotFound
from stockade.host.home import Home
from stockade_supervisor.backends.base import Notify, Recipe, Upload
from stockade_supervisor.backends.docker.engine import Engine
from stockade_supervisor.backends.docker.engine.build_log import BuildFailed
from stockade_supervisor.backends.docker.images.dockerfile import Dockerfile
from stockade_supervisor.backends.docker.images.store import ImageStore

log = structlog.get_logger()
_ASIDE = ".stockade.Dockerfile"
_OFFICIAL_FRONTEND = re.compile(r"(docker\.io/)?docker/dockerfile([:@].*)?")
_NO_HEREDOCS = re.compile(r"(?i)parse error|unknown instruction|<<")


@dataclass
class _Queue:
    """The callers who want one image now."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    callers: int = 0
    failure: str | None = None


class Builder:
    """Callers who want the same image at once share one build."""

    def __init__(self, engine: Engine, store: ImageStore, home: Home) -> None:
        self._images, self._store, self._home = engine.images, store, home
        self._queues: dict[str, _Queue] = {}

    async def image(self, recipe: Recipe, upload: Upload, notify: Notify) -> str:
        """The reference of the recipe's image. `upload` is called, for the context, only if it must be built."""
        dockerfile = await self._with_usable_frontend(Dockerfile(recipe.dockerfile))
        names = dockerfile.images(recipe.args, recipe.target)
        bases = [(await self._store.base(name, notify)).id for name in names]
        inputs = [dockerfile.text, recipe.path, recipe.context, sorted(recipe.args.items()), recipe.target, bases]
        reference = f"stockade/build:{self._home.id}-{hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:24]}"
        queue = self._queues.setdefault(reference, _Queue())
        queue.callers += 1
        try:
            async with queue.turn:
                if not (queue.failure or await self._images.inspect(reference)):
                    queue.failure = await self._build(recipe, dockerfile, reference, upload, notify)
        finally:
            queue.callers -= 1
            if not queue.callers:
                del self._queues[reference]
        if queue.failure:
            raise InvalidInput(queue.failure)
        return reference

    async def _with_usable_frontend(self, dockerfile: Dockerfile) -> Dockerfile:
        """Where Docker's own frontend cannot be pulled, the engine's built-in copy of it serves."""
        if dockerfile.frontend:
            try:
                await self._store.agent(dockerfile.frontend)
            except NotFound:
                if not _OFFICIAL_FRONTEND.fullmatch(dockerfile.frontend):
                    raise
                return dockerfile.without_frontend()
        return dockerfile

    async def _build(
        self, recipe: Recipe, dockerfile: Dockerfile, reference: str, upload: Upload, notify: Notify
    ) -> str | None:
        """Returns why it failed."""
        path = recipe.path or _ASIDE
        # Given an archive, BuildKit lets COPY see all of it. Only the classic builder can hide the Dockerfile.
        exposed = recipe.path is None and dockerfile.may_copy(path)
        classic = exposed and not dockerfile.needs_buildkit
        if exposed and not classic:
            notify(f"COPY may put {recipe.title} into the image, as {path}. To avoid that, copy files by name.")
        log.info("building", image=reference, dockerfile=recipe.title)
        # On disk first: Docker would take an archive that is cut off between two files for a whole one.
        with tempfile.TemporaryFile(dir=self._home.path) as archive:
            archive.write(_member(path, dockerfile.text))
            async for data in upload():
                archive.write(data)
            if classic:
                archive.write(_member(".dockerignore", f"{path}\n.dockerignore\n"))
            archive.write(bytes(2 * tarfile.BLOCKSIZE))
            archive.seek(0)
            try:
                await self._images.build_for_user(
                    archive, reference, dockerfile=path, args=recipe.args, target=recipe.target, classic=classic
                )
            except BuildFailed as error:
                return _explained(error, dockerfile, recipe.title)
        return None


def _member(name: str, text: str) -> bytes:
    data, member = text.encode(), tarfile.TarInfo(name)
    member.size, member.mtime = len(data), int(time.time())
    return member.tobuf(tarfile.GNU_FORMAT) + data + bytes(-len(data) % tarfile.BLOCKSIZE)


def _explained(error: BuildFailed, dockerfile: Dockerfile, title: str) -> str:
    lines = [error.account(title)]
    if not dockerfile.frontend and (
        "unknown flag" in error.reason.lower() or (dockerfile.has_heredoc and _NO_HEREDOCS.search(error.reason))
    ):
        lines.append(
            "This engine may be too old for that syntax: heredocs (<<EOF) and COPY --link came with Docker 23. "
            "Upgrade it, write the step without them, or begin the Dockerfile with `# syntax=docker/dockerfile:1` "
            "and pull or load that image."
        )
    return "\n".join(lines)
