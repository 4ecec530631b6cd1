"""Routes through which `stockade backup` reads the volumes."""

from typing import Any

from aiohttp import web

from stockade.client.wire import Frame
from stockade.errors import NotFound, Unavailable
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.requests import services_of
from stockade_supervisor.api.validation import Asked, String
from stockade_supervisor.backends.docker.storage import backups

routes = web.RouteTableDef()


class _Wanted(Asked):
    name: String


@routes.get("/v1/backups/volumes")
async def listing(request: web.Request) -> web.Response:
    return web.json_response([volume.model_dump() for volume in await backups.on_disk(services_of(request))])


@routes.post("/v1/backups/volumes")
async def read(request: web.Request) -> web.StreamResponse:
    """Framed like a command, whose output is the volume's tar archive."""
    services, channel = services_of(request), HttpChannel(request)

    async def work(body: dict[str, Any]) -> dict[str, Any]:
        wanted = _Wanted.parse(body)
        volume = next((each for each in await backups.on_disk(services) if each.name == wanted.name), None)
        if volume is None:
            raise NotFound("This home has no such volume. GET /v1/backups/volumes lists them.")
        async with backups.reading(services, volume) as archive:
            async for data in archive:
                await channel.output(Frame.STDOUT, data)
                if channel.gone or channel.cancelled.done():
                    raise Unavailable("The backup was cut short. Run it again.")
        return {}

    return await channel.serve(work)
