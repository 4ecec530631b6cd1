"""Images: looking up, pulling, pushing, importing, committing, building and removing."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from typing import IO, Any
from urllib.parse import quote

from stockade.host import image_list
from stockade.plan import Image
from stockade_supervisor.backends.docker.engine import logins
from stockade_supervisor.backends.docker.engine.build_log import BuildFailed, BuildLog
from stockade_supervisor.backends.docker.engine.seen import SeenContainer, Stored, parse_image
from stockade_supervisor.backends.docker.engine.transport import LOOK_SECONDS, EngineRefused, Transport

_TRANSFER_SECONDS = 1800
_TAR = {"Content-Type": "application/x-tar"}


class Images:
    """The Engine API's calls on images."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def inspect(self, reference: str) -> Image | None:
        data = await self._look(reference)
        return parse_image(reference, data) if data else None

    async def tags(self, reference: str) -> list[str] | None:
        """All the names of an image. None if there is no such image."""
        data = await self._look(reference)
        return list(data.get("RepoTags") or ()) if data else None

    async def stored(self, reference: str) -> Stored | None:
        data = await self._look(reference)
        return Stored.parse(data) if data else None

    async def named(self, prefix: str) -> list[str]:
        """The tags that begin so."""
        rows = await self._list({"filters": json.dumps({"reference": [f"{prefix}*"]})})
        return sorted({tag for row in rows for tag in row["RepoTags"] or () if tag.startswith(prefix)})

    async def _list(self, query: Mapping[str, str]) -> Any:
        for _ in range(image_list.TRIES - 1):
            with contextlib.suppress(EngineRefused):
                return await self._transport.call("GET", "/images/json", query=query)
        return await self._transport.call("GET", "/images/json", query=query)

    async def commit(self, container: SeenContainer, reference: str, like: Image, labels: Iterable[str]) -> None:
        """The container's files, with the settings of `like`. Docker adds any variable or label that is not named."""
        config = {
            "Env": [*like.env, *sorted(container.env.keys() - like.variables.keys())],
            "Labels": dict.fromkeys(labels, ""),
            "Entrypoint": list(like.entrypoint),
            "Cmd": list(like.command),
            "User": like.user,
            "WorkingDir": like.workdir,
            "Volumes": {path: {} for path in like.volumes},
        }
        repository, _, tag = reference.partition(":")
        query = {"container": container.id, "repo": repository, "tag": tag, "pause": "0"}
        await self._transport.call("POST", "/commit", config, query=query, seconds=_TRANSFER_SECONDS)

    async def flatten(self, container_id: str, reference: str) -> None:
        """The container's files as one layer, with nothing of its settings."""
        path = f"/containers/{container_id}/export"
        async with self._transport.open("GET", path, query=None, seconds=_TRANSFER_SECONDS) as files:
            await self.import_root(files.content.iter_any(), reference)

    async def remove(self, reference: str) -> bool:
        """Remove a tag, and the image with its last one. False if it is in use, and stays."""
        try:
            await self._transport.call("DELETE", _path(reference), tolerate=(404,))
        except EngineRefused as error:
            if error.status != 409:
                raise
            return False
        return True

    async def pull(self, reference: str) -> None:
        """With the login that this process's user has for the registry. A failure says which was used, if any."""
        # With no tag at all, Docker would pull every tag.
        tagged = ":" in reference.rpartition("/")[2]
        query = {"fromImage": reference if tagged else f"{reference}:latest"}
        await self._transfer_logged_in("/images/create", query, reference)

    async def push(self, repository: str, tag: str) -> None:
        """With the same login as a pull."""
        await self._transfer_logged_in(f"{_path(repository)}/push", {"tag": tag}, repository)

    async def import_root(self, archive: IO[bytes] | AsyncIterable[bytes], reference: str) -> None:
        await self._transfer("/images/create", {"fromSrc": "-", "repo": reference}, data=archive, headers=_TAR)

    async def build(self, context: bytes, reference: str, args: Mapping[str, str], *, network: bool) -> None:
        """One of Stockade's own images, on a base that is here. Raises BuildFailed."""
        query = {"t": reference, "buildargs": json.dumps(args), "networkmode": "default" if network else "none"}
        await self._build(context, query)

    async def build_for_user(
        self,
        context: IO[bytes],
        reference: str,
        *,
        dockerfile: str,
        args: Mapping[str, str],
        target: str,
        classic: bool,
    ) -> None:
        """With BuildKit, unless `classic`. It has no session in which to pull, so the base images must be here."""
        query = {"t": reference, "dockerfile": dockerfile, "buildargs": json.dumps(args), "target": target}
        await self._build(context, query | {"version": "1" if classic else "2"})

    async def tag(self, reference: str, repository: str, tag: str) -> None:
        await self._transport.call("POST", f"/images/{reference}/tag", query={"repo": repository, "tag": tag})

    async def _look(self, reference: str) -> Any:
        data = await self._transport.call("GET", f"{_path(reference)}/json", tolerate=(400, 404), seconds=LOOK_SECONDS)
        return data if data and "Id" in data else None

    async def _build(self, context: bytes | IO[bytes], query: Mapping[str, str]) -> None:
        log = BuildLog()
        try:
            await self._transfer("/build", {**query, "forcerm": "1"}, log.add, data=context, headers=_TAR)
        except EngineRefused as error:
            raise BuildFailed(query["t"], error.detail, log.last_lines()) from error

    async def _transfer_logged_in(self, path: str, query: Mapping[str, str], reference: str) -> None:
        registry = logins.registry_of(reference)
        try:
            login = await asyncio.to_thread(logins.login_for, registry)
            remark = f"{'the' if login else 'no'} `docker login` for {registry} was {'used' if login else 'found'}"
        except logins.LoginUnreadable as error:
            # A public image needs none.
            login, remark = None, f"no login was used, as {error}"
        try:
            await self._transfer(path, query, headers={"X-Registry-Auth": logins.header(login or {})})
        except EngineRefused as error:
            raise EngineRefused(error.status, f"{error.detail.strip()}; {remark}".encode()) from error

    async def _transfer(
        self, path: str, query: Mapping[str, str], hear: Callable[[Any], None] = lambda _: None, **content: Any
    ) -> None:
        """These calls answer 200 at once, and report a failure in their stream of progress."""
        async with self._transport.open("POST", path, query=query, seconds=_TRANSFER_SECONDS, **content) as reply:
            # A build's output can make a longer line than aiohttp's own reader takes.
            rest = b""
            async for data in reply.content.iter_any():
                *lines, rest = (rest + data).split(b"\n")
                for message in map(json.loads, filter(bytes.strip, lines)):
                    if problem := message.get("errorDetail"):
                        raise EngineRefused(500, json.dumps(problem).encode())
                    hear(message)


def _path(reference: str) -> str:
    return f"/images/{quote(reference, safe='/:@')}"
