"""Routes through which `stockade backup` reads the volumes."""

from typing import Any

from aiohttp import web

from stockade.client.wire import Frame
from stockade.errors import NotFound, Unavailable
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.validation import Asked, String
from stockade_supervisor.backends.base import Backups


class _Wanted(Asked):
    name: String


class BackupRoutes:
    """A home's volumes."""

    def __init__(self, backups: Backups) -> None:
        self._backups = backups

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/backups/volumes", self.listing),
            web.post("/v1/backups/volumes", self.read),
        ]

    async def listing(self, request: web.Request) -> web.Response:
        return web.json_response([volume.model_dump() for volume in await self._backups.listing()])

    async def read(self, request: web.Request) -> web.StreamResponse:
        """Framed like a command, whose output is the volume's tar archive."""
        channel = HttpChannel(request)

        async def work(body: dict[str, Any]) -> dict[str, Any]:
            wanted = _Wanted.parse(body)
            volume = next((each for each in await self._backups.listing() if each.name == wanted.name), None)
            if volume is None:
                raise NotFound("This home has no such volume. GET /v1/backups/volumes lists them.")
            async with self._backups.reading(volume) as archive:
                async for data in archive:
                    await channel.output(Frame.STDOUT, data)
                    if channel.gone or channel.cancelled.done():
                        raise Unavailable("The backup was cut short. Run it again.")
            return {}

        return await channel.serve(work)
