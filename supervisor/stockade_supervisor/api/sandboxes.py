"""Routes for sandboxes: listing, creating on demand, their lifetime and their logs."""

import asyncio
from typing import Any

from aiohttp import web

from stockade.errors import Conflict
from stockade.spec.fields import DurationOrZero
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.deployment import Admission
from stockade_supervisor.api.requests import PARTS, actor_of, is_gone, name_of, services_of
from stockade_supervisor.api.validation import Asked, Name, String, Strings, Whole, read_body
from stockade_supervisor.backends.process import cancel_when_gone, until_done_or_cancelled
from stockade_supervisor.sandboxes import claims, exits, lifetime, on_demand
from stockade_supervisor.sandboxes.leases import shown_spec
from stockade_supervisor.sandboxes.rows import row
from stockade_supervisor.tasks import cancel

routes = web.RouteTableDef()
_LONGEST_REASON = 1000
_LOOK_SECONDS = 20


class _Creation(Admission):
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


async def _notice_lost_keys(request: web.Request, name: str | None = None) -> None:
    """No event tells of deleted keys, and a sandbox without them must not be called running until the next sweep."""
    services = services_of(request)
    looks = [
        request.app[PARTS].reconciler.wake(record.name)
        for record in services.records.all()
        if name in (None, record.name) and record.running
        if services.vault.lacks(record.name, record.spec.secret_names)
    ]
    if looks:
        await asyncio.wait(looks, timeout=_LOOK_SECONDS)


@routes.get("/v1/sandboxes")
async def listing(request: web.Request) -> web.Response:
    await _notice_lost_keys(request)
    return web.json_response([row(record) for record in services_of(request).records.all()])


@routes.post("/v1/sandboxes")
async def create(request: web.Request) -> web.Response:
    body = await read_body(request, _Creation)
    services, asked, actor = services_of(request), body.request(), actor_of(request)
    record, notices = await on_demand.create(services, body.name, asked, actor, body.wait, lambda: is_gone(request))
    if is_gone(request):
        # Nobody has learnt its name, so nobody would remove it before its deadline.
        await claims.release(services, record.name, record.claim.owner, actor.name)
    return web.json_response(row(record) | {"notices": notices})


@routes.get("/v1/sandboxes/{name}")
async def read(request: web.Request) -> web.Response:
    await _notice_lost_keys(request, name_of(request))
    services = services_of(request)
    record = services.records.require(name_of(request))
    spec = shown_spec(record.spec) if record.admitted else None
    more = {"spec": spec, "lost_values": lifetime.lost_values(services, record)}
    return web.json_response(row(record) | more | {"failure": await exits.failure(services, record)})


@routes.post("/v1/sandboxes/{name}/extend")
async def extend(request: web.Request) -> web.Response:
    body, actor = await read_body(request, _Extension), actor_of(request).name
    reason = body.reason[:_LONGEST_REASON] or None
    return web.json_response(row(await lifetime.extend(services_of(request), name_of(request), body.by, reason, actor)))


@routes.post("/v1/sandboxes/{name}/stop")
async def stop(request: web.Request) -> web.Response:
    name, actor, drafts = name_of(request), actor_of(request).name, request.app[PARTS].drafts
    await drafts.interrupt(name, f"{name} was stopped during the copy. Copy again.")
    record = await lifetime.stop(services_of(request), name, actor)
    await drafts.settle(name)
    return web.json_response(row(record))


@routes.post("/v1/sandboxes/{name}/start")
async def start(request: web.Request) -> web.Response:
    values, actor = (await read_body(request, _Start)).values, actor_of(request).name
    record = await lifetime.start(services_of(request), name_of(request), values, actor)
    await request.app[PARTS].drafts.settle(record.name)
    return web.json_response(row(record))


@routes.post("/v1/sandboxes/{name}/logs")
async def logs(request: web.Request) -> web.StreamResponse:
    """Framed like a command."""
    services, channel = services_of(request), HttpChannel(request)

    async def copy(ref: str, body: _Logs) -> None:
        async for source, data in services.engine.containers.logs(ref, follow=body.follow, tail=body.tail):
            await channel.output(source, data)

    async def work(body: _Logs) -> dict[str, Any]:
        record = services.records.require(name_of(request))
        ref = record.gate_id if body.gate else record.agent_id
        if ref is None:
            raise Conflict(f"{record.name} has no containers yet.")
        tasks = asyncio.create_task(copy(ref, body)), asyncio.create_task(cancel_when_gone(channel))
        try:
            await until_done_or_cancelled(tasks[0], channel)
            if tasks[0].done():
                tasks[0].result()
        finally:
            await cancel(*tasks)
        return {}

    return await channel.serve(lambda body: work(_Logs.parse(body)))
