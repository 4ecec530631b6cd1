"""Routes that move files into and out of a sandbox. They are framed like a command."""

from typing import Any

from aiohttp import web

from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.requests import name_of
from stockade_supervisor.transfers.scripts import SCRIPTS
from stockade_supervisor.transfers.transfer import Request, Transfers


class FileRoutes:
    """One route, with an action for each script."""

    def __init__(self, transfers: Transfers) -> None:
        self._transfers = transfers

    def routes(self) -> list[web.RouteDef]:
        return [web.post(f"/v1/sandboxes/{{name}}/files/{{action:{'|'.join(SCRIPTS)}}}", self.transfer)]

    async def transfer(self, request: web.Request) -> web.StreamResponse:
        channel = HttpChannel(request)

        async def work(body: Request) -> dict[str, Any]:
            name, action = name_of(request), request.match_info["action"]
            return await self._transfers.carry_out(name, action, body, channel)

        return await channel.serve(lambda body: work(Request.parse(body)))
