"""Routes that move files into and out of a sandbox. They are framed like a command."""

from typing import Any

from stockade.client import answers
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.requests import name_of
from stockade_supervisor.api.routing import WORKERS, route
from stockade_supervisor.transfers.scripts import SCRIPTS
from stockade_supervisor.transfers.transfer import Request, Transfers


class FileRoutes:
    """One route, with an action for each script."""

    def __init__(self, transfers: Transfers) -> None:
        self._transfers = transfers

    @route(f"POST /v1/sandboxes/{{name}}/files/{{action:{'|'.join(SCRIPTS)}}}", WORKERS, answers.Transferred)
    async def transfer(self, channel: HttpChannel, body: Request) -> dict[str, Any]:
        """Move a file or a folder: in on stdin, or out as output."""
        request = channel.request
        return await self._transfers.carry_out(name_of(request), request.match_info["action"], body, channel)
