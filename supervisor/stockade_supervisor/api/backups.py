"""Routes through which `stockade backup` reads the volumes."""

from typing import Any

from aiohttp import web

from stockade.client import answers
from stockade.client.wire import Frame
from stockade.errors import NotFound, Unavailable
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.routing import ADMINS, route
from stockade_supervisor.api.validation import Asked, String
from stockade_supervisor.backends.base import Backups


class _Wanted(Asked):
    name: String


class BackupRoutes:
    """A home's volumes."""

    def __init__(self, backups: Backups) -> None:
        self._backups = backups

    @route("GET /v1/backups/volumes", ADMINS, list[answers.Volume])
    async def listing(self, request: web.Request) -> object:
        """List the volumes that a backup would hold."""
        return [volume.model_dump() for volume in await self._backups.listing()]

    @route("POST /v1/backups/volumes", ADMINS, answers.Empty)
    async def read(self, channel: HttpChannel, body: _Wanted) -> dict[str, Any]:
        """Send a volume's tar archive as output."""
        volume = next((each for each in await self._backups.listing() if each.name == body.name), None)
        if volume is None:
            raise NotFound("This home has no such volume. GET /v1/backups/volumes lists them.")
        async with self._backups.reading(volume) as archive:
            async for data in archive:
                await channel.output(Frame.STDOUT, data)
                if channel.gone or channel.cancelled.done():
                    raise Unavailable("The backup was cut short. Run it again.")
        return {}
