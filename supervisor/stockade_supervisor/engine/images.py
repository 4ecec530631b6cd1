"""Images: looking up, pulling, importing and building."""

import json
from collections.abc import Mapping
from typing import IO, Any
from urllib.parse import quote

from stockade.plan import Image
from stockade_supervisor.engine.seen import parse_image
from stockade_supervisor.engine.transport import PING_SECONDS, EngineRefused, Transport

_TRANSFER_SECONDS = 1800
_TAR = {"Content-Type": "application/x-tar"}


class Images:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def inspect(self, reference: str) -> Image | None:
        path = f"/images/{quote(reference, safe='/:@')}/json"
        data = await self._transport.call("GET", path, tolerate=(400, 404), seconds=PING_SECONDS)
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

    async def tag(self, reference: str, repository: str, tag: str) -> None:
        await self._transport.call("POST", f"/images/{reference}/tag", query={"repo": repository, "tag": tag})

    async def _transfer(self, path: str, query: Mapping[str, str], **content: Any) -> None:
        """These calls answer 200 at once, and report a failure in their stream of progress."""
        async with self._transport.open("POST", path, query=query, seconds=_TRANSFER_SECONDS, **content) as reply:
            async for line in reply.content:
                if line.strip() and (problem := json.loads(line).get("errorDetail")):
                    raise EngineRefused(500, json.dumps(problem).encode())
