"""Routes for snapshots and forks, and for seeing and freeing what a home keeps."""

from typing import Annotated

from aiohttp import web
from pydantic import BeforeValidator

from stockade.client import answers
from stockade.spec.fields import Duration, DurationOrZero, whole
from stockade.spec.sandbox import SnapshotName, check_name
from stockade_supervisor.api.requests import actor_of, is_gone, name_of
from stockade_supervisor.api.routing import ADMINS, EVERYONE, ONLOOKERS, WORKERS, route
from stockade_supervisor.api.validation import Asked, String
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

    @route("POST /v1/sandboxes/{name}/snapshots", WORKERS, answers.Snapshot)
    async def take(self, request: web.Request, body: _Taking) -> object:
        """Save a sandbox's files."""
        snapshot = await self._snapshots.take(name_of(request), body.snapshot, actor_of(request).name)
        return self._inventory.snapshot(snapshot)

    @route("POST /v1/sandboxes/{name}/forks", WORKERS, list[answers.Row])
    async def fork(self, request: web.Request, body: _Forking) -> object:
        """Start new sandboxes with this one's files, settings and owner."""
        name, actor = name_of(request), actor_of(request)
        forks = await self._snapshots.fork(name, body.count, body.ttl, actor, lambda: is_gone(request))
        return [row(each, self._backend) for each in forks]

    @route("GET /v1/snapshots", EVERYONE, list[answers.Snapshot])
    async def listing(self, request: web.Request) -> object:
        """List the snapshots."""
        return await self._inventory.snapshots(actor_of(request).confined_to)

    @route("DELETE /v1/snapshots/{name}", WORKERS, answers.Empty, checks_owner=True)
    async def remove(self, request: web.Request) -> object:
        """Delete a snapshot."""
        await self._snapshots.remove(check_name(request.match_info["name"], "snapshot"), actor_of(request))
        return {}

    @route("GET /v1/volumes", ONLOOKERS, list[answers.KeptVolume])
    async def volumes(self, request: web.Request) -> object:
        """List the data of sandboxes, also of those that are down."""
        return await self._inventory.volumes()

    @route("GET /v1/unused", ONLOOKERS, list[answers.Unused])
    async def unused(self, request: web.Request, query: _Age) -> object:
        """List what no sandbox has needed for a while."""
        return await self._inventory.unused(query.older_than)

    @route("DELETE /v1/images", ADMINS, answers.Found)
    async def remove_image(self, request: web.Request, body: _Image) -> object:
        """Remove one of the unused images."""
        return {"found": await self._inventory.remove_image(body.reference, actor_of(request).name)}
