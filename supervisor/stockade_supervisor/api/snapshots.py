"""Routes for snapshots and forks, and for seeing and freeing what a home keeps."""

from typing import Annotated

from aiohttp import web
from pydantic import BeforeValidator

from stockade.spec.fields import Duration, DurationOrZero, whole
from stockade.spec.sandbox import SnapshotName, check_name
from stockade_supervisor.api.requests import actor_of, is_gone, name_of
from stockade_supervisor.api.validation import Asked, String, read_body, read_query
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.sandboxes.rows import row
from stockade_supervisor.sandboxes.snapshots import Snapshotting
from stockade_supervisor.sandboxes.stock import Inventory


class _Taking(Asked):
    snapshot: SnapshotName | None = None


class _Forking(Asked):
    count: Annotated[int, BeforeValidator(whole(1, 10**6))] = 1
    ttl: Duration | None = None


class _Age(Asked):
    older_than: DurationOrZero = 0


class _Image(Asked):
    reference: String


class SnapshotRoutes:
    """`prune` asks what is unused, and then removes each thing by its own route."""

    def __init__(self, snapshots: Snapshotting, inventory: Inventory, backend: Backend) -> None:
        self._snapshots, self._inventory, self._backend = snapshots, inventory, backend

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/sandboxes/{name}/snapshots", self.take),
            web.post("/v1/sandboxes/{name}/forks", self.fork),
            web.get("/v1/snapshots", self.listing),
            web.delete("/v1/snapshots/{name}", self.remove),
            web.get("/v1/volumes", self.volumes),
            web.get("/v1/unused", self.unused),
            web.delete("/v1/images", self.remove_image),
        ]

    async def take(self, request: web.Request) -> web.Response:
        name = (await read_body(request, _Taking)).snapshot
        snapshot = await self._snapshots.take(name_of(request), name, actor_of(request).name)
        return web.json_response(self._inventory.snapshot(snapshot))

    async def fork(self, request: web.Request) -> web.Response:
        body, actor = await read_body(request, _Forking), actor_of(request)
        forks = await self._snapshots.fork(name_of(request), body.count, body.ttl, actor, lambda: is_gone(request))
        return web.json_response([row(each, self._backend) for each in forks])

    async def listing(self, request: web.Request) -> web.Response:
        return web.json_response(await self._inventory.snapshots())

    async def remove(self, request: web.Request) -> web.Response:
        await self._snapshots.remove(check_name(request.match_info["name"], "snapshot"), actor_of(request).name)
        return web.json_response({})

    async def volumes(self, request: web.Request) -> web.Response:
        return web.json_response(await self._inventory.volumes())

    async def unused(self, request: web.Request) -> web.Response:
        return web.json_response(await self._inventory.unused(read_query(request, _Age).older_than))

    async def remove_image(self, request: web.Request) -> web.Response:
        reference = (await read_body(request, _Image)).reference
        return web.json_response({"found": await self._inventory.remove_image(reference, actor_of(request).name)})
