"""Routes for sandboxes: listing, creating on demand, their lifetime and their logs."""

import asyncio
from typing import Any

from aiohttp import web

from stockade.spec.fields import DurationOrZero
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.deployment import SandboxBody
from stockade_supervisor.api.requests import actor_of, is_gone, name_of
from stockade_supervisor.api.validation import Asked, Name, String, Strings, Whole, read_body
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.backends.process import cancel_when_gone, until_done_or_cancelled
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Records
from stockade_supervisor.sandboxes.claims import Claims
from stockade_supervisor.sandboxes.exits import Exits
from stockade_supervisor.sandboxes.lifetime import Lifetimes
from stockade_supervisor.sandboxes.on_demand import OnDemand
from stockade_supervisor.sandboxes.reconciler import Reconciler
from stockade_supervisor.sandboxes.rows import row, shown_spec
from stockade_supervisor.tasks import cancel
from stockade_supervisor.transfers.drafts import Drafts
from stockade_supervisor.vault import Vault
from stockade_supervisor.workspaces.baselines import Baselines

_LONGEST_REASON = 1000
_LOOK_SECONDS = 20


class _Creation(SandboxBody):
    name: Name | None = None
    wait: DurationOrZero = 0


class _Extension(Asked):
    by: DurationOrZero
    reason: String = ""


class _Start(Asked):
    values: Strings


class _Logs(Asked):
    follow: bool = False
    gate: bool = False
    tail: Whole | None = None


class SandboxRoutes:
    """Each answer holds the sandbox's row as it is afterwards."""

    def __init__(
        self,
        backend: Backend,
        records: Records,
        on_demand: OnDemand,
        lifetimes: Lifetimes,
        claims: Claims,
        exits: Exits,
        reconciler: Reconciler,
        drafts: Drafts,
        baselines: Baselines,
        vault: Vault,
    ) -> None:
        self._backend, self._records, self._on_demand = backend, records, on_demand
        self._lifetimes, self._claims, self._exits = lifetimes, claims, exits
        self._reconciler, self._drafts, self._baselines, self._vault = reconciler, drafts, baselines, vault

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/sandboxes", self.listing),
            web.post("/v1/sandboxes", self.create),
            web.get("/v1/sandboxes/{name}", self.read),
            web.post("/v1/sandboxes/{name}/extend", self.extend),
            web.post("/v1/sandboxes/{name}/stop", self.stop),
            web.post("/v1/sandboxes/{name}/start", self.start),
            web.post("/v1/sandboxes/{name}/pause", self.pause),
            web.post("/v1/sandboxes/{name}/resume", self.resume),
            web.post("/v1/sandboxes/{name}/logs", self.logs),
        ]

    async def _notice_lost_keys(self, name: str | None = None) -> None:
        """No event tells of deleted keys, and a sandbox without them must not pass for running until a sweep."""
        looks = [
            self._reconciler.wake(record.name)
            for record in self._records.all()
            if name in (None, record.name) and record.running
            if self._vault.lacks(record.name, record.spec.secret_names)
        ]
        if looks:
            await asyncio.wait(looks, timeout=_LOOK_SECONDS)

    async def listing(self, request: web.Request) -> web.Response:
        await self._notice_lost_keys()
        return web.json_response([row(record, self._backend) for record in self._records.all()])

    async def create(self, request: web.Request) -> web.Response:
        body = await read_body(request, _Creation)
        try:
            asked, actor = body.request(), actor_of(request)
            record, notices = await self._on_demand.create(body.name, asked, actor, body.wait, lambda: is_gone(request))
        finally:
            self._baselines.drop(body.upload)
        if is_gone(request):
            # Nobody has learnt its name, so nobody would remove it before its deadline.
            await self._claims.release(record.name, record.owner, actor.name)
        return web.json_response(row(record, self._backend) | {"notices": notices})

    async def read(self, request: web.Request) -> web.Response:
        await self._notice_lost_keys(name_of(request))
        record = self._records.require(name_of(request))
        spec = shown_spec(record.spec) if record.admitted else None
        more = {"spec": spec, "lost_values": self._lifetimes.lost_values(record)}
        return web.json_response(row(record, self._backend) | more | {"failure": await self._exits.failure(record)})

    async def extend(self, request: web.Request) -> web.Response:
        body, actor = await read_body(request, _Extension), actor_of(request).name
        reason = body.reason[:_LONGEST_REASON] or None
        record = await self._lifetimes.extend(name_of(request), body.by, reason, actor)
        return web.json_response(row(record, self._backend))

    async def stop(self, request: web.Request) -> web.Response:
        name, actor, drafts = name_of(request), actor_of(request).name, self._drafts
        await drafts.interrupt(name, f"{name} was stopped during the copy. Copy again.")
        record = await self._lifetimes.stop(name, actor)
        await drafts.settle(name)
        return web.json_response(row(record, self._backend))

    async def start(self, request: web.Request) -> web.Response:
        values, actor = (await read_body(request, _Start)).values, actor_of(request).name
        record = await self._lifetimes.start(name_of(request), values, actor)
        await self._drafts.settle(record.name)
        return web.json_response(row(record, self._backend))

    async def pause(self, request: web.Request) -> web.Response:
        record = await self._lifetimes.pause(name_of(request), actor_of(request).name)
        return web.json_response(row(record, self._backend))

    async def resume(self, request: web.Request) -> web.Response:
        record = await self._lifetimes.resume(name_of(request), actor_of(request).name)
        return web.json_response(row(record, self._backend))

    async def logs(self, request: web.Request) -> web.StreamResponse:
        """Framed like a command."""
        channel = HttpChannel(request)

        async def copy(record: Record, body: _Logs) -> None:
            async for source, data in self._backend.logs(record, gate=body.gate, follow=body.follow, tail=body.tail):
                await channel.output(source, data)

        async def work(body: _Logs) -> dict[str, Any]:
            record = self._records.require(name_of(request))
            tasks = asyncio.create_task(copy(record, body)), asyncio.create_task(cancel_when_gone(channel))
            try:
                await until_done_or_cancelled(tasks[0], channel)
                if tasks[0].done():
                    tasks[0].result()
            finally:
                await cancel(*tasks)
            return {}

        return await channel.serve(lambda body: work(_Logs.parse(body)))
