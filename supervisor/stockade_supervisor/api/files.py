"""Routes that move files into and out of a sandbox. They are framed like a command."""

from typing import Any

from aiohttp import web

from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.requests import PARTS, name_of
from stockade_supervisor.transfers.scripts import SCRIPTS
from stockade_supervisor.transfers.transfer import Request, Transfer

routes = web.RouteTableDef()


@routes.post(f"/v1/sandboxes/{{name}}/files/{{action:{'|'.join(SCRIPTS)}}}")
async def transfer(request: web.Request) -> web.StreamResponse:
    parts, channel = request.app[PARTS], HttpChannel(request)

    async def work(body: Request) -> dict[str, Any]:
        name, action = name_of(request), request.match_info["action"]
        return await Transfer(parts.services, parts.road.execs, name, action, body).carry_out(channel, parts.drafts)

    return await channel.serve(lambda body: work(Request.parse(body)))
