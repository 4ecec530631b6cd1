"""The route that reaches a port inside a sandbox, as a WebSocket."""

import asyncio
import contextlib

from aiohttp import web

from stockade.client import tunnel
from stockade.errors import InvalidInput
from stockade.spec.fields import PortNumber
from stockade_supervisor.api.requests import SERVING, actor_of, name_of
from stockade_supervisor.api.routing import WORKERS, route
from stockade_supervisor.api.validation import Asked
from stockade_supervisor.backends.optional import Forwarder
from stockade_supervisor.commands.execs import Execs
from stockade_supervisor.records.store import Note, Records
from stockade_supervisor.tasks import cancel


class _Port(Asked):
    port: PortNumber


class PortRoutes:
    """An open connection counts as activity of its sandbox."""

    def __init__(self, forwarder: Forwarder, execs: Execs, records: Records) -> None:
        self._forwarder, self._execs, self._records = forwarder, execs, records

    @route("GET /v1/sandboxes/{name}/ports/{port}", WORKERS, None)
    async def forward(self, request: web.Request) -> object:
        """Connect to a port on the sandbox's loopback. Binary messages carry the bytes, and an empty one ends them."""
        port, actor = _Port.parse(dict(request.match_info)).port, actor_of(request)
        record = await self._execs.running(self._records.require(name_of(request)).name)
        # Before the upgrade, so that a failure is an answer like any other.
        reader, writer = await asyncio.open_connection(sock=await self._forwarder.connect(record, port))
        with contextlib.closing(writer), self._execs.using(record):
            link = web.WebSocketResponse(max_msg_size=tunnel.LARGEST_MESSAGE, compress=False)
            if not link.can_prepare(request).ok:
                raise InvalidInput("This route is a WebSocket. Use a client for that, or `stockade forward`.")
            self._records.note(record.name, Note("port.forwarded", {"port": port}, actor.name))
            with contextlib.suppress(ConnectionError):
                await link.prepare(request)
                jobs = (tunnel.carry(link, reader, writer), request.app[SERVING].stopping.wait())
                tasks = [asyncio.create_task(job, name=f"forward to {record.name}") for job in jobs]
                try:
                    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    await cancel(*tasks)
        return link
