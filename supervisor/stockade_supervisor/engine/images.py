"""Images: looking up, pulling, importing and building."""

import json
from collections.abc import Callable, Mapping
from typing import IO, Any
from urllib.parse import quote

from stockade.plan import Image
from stockade_supervisor.engine.build_log import BuildFailed, BuildLog
from stockade_supervisor.engine.seen import parse_image
from stockade_supervisor.engine.transport import LOOK_SECONDS, EngineRefused, Transport

_TRANSFER_SECONDS = 1800
_TAR = {"Content-Type": "application/x-tar"}


class Images:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def inspect(self, reference: str) -> Image | None:
        path = f"/images/{quote(reference, safe='/:@')}/json"
        data = await self._transport.call("GET", path, tolerate=(400, 404), seconds=LOOK_SECONDS)
        return parse_image(reference, data) if data and "Id" in data else None

    async def pull(self, reference: str) -> None:
        # With no tag at all, Docker would pull every tag.
        tagged = ":" in reference.rpartition("/")[2]
        await self._transfer("/images/create", {"fromImage": reference if tagged else f"{reference}:latest"})

    async def import_root(self, archive: IO[bytes], reference: str) -> None:
        await self._transfer("/images/create", {"fromSrc": "-", "repo": reference}, data=archive, headers=_TAR)

    async def build(self, context: bytes, reference: str, args: Mapping[str, str], *, network: bool) -> None:
        query = {"t": reference, "buildargs": json.dumps(args), "forcerm": "1"}
        query["networkmode"] = "default" if network else "none"
        await self._transfer("/build", query, data=context, headers=_TAR)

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
        query |= {"forcerm": "1", "version": "1" if classic else "2"}
        log = BuildLog()
        try:
            await self._transfer("/build", query, log.add, data=context, headers=_TAR)
        except EngineRefused as error:
            raise BuildFailed(error.detail, log.last_lines()) from error

    async def tag(self, reference: str, repository: str, tag: str) -> None:
        await self._transport.call("POST", f"/images/{reference}/tag", query={"repo": repository, "tag": tag})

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
