"""Routes that report on the supervisor itself and on its journal."""

import asyncio
import contextlib
import os
import time
from importlib import metadata

from aiohttp import web

from stockade_supervisor.api.requests import PARTS, SERVING, is_gone, number_of, services_of
from stockade_supervisor.journal import JournalUnavailable
from stockade_supervisor.journal.queries import Filter, read_events

routes = web.RouteTableDef()
_LONGEST_WAIT = 30


@routes.get("/v1/status")
async def status(request: web.Request) -> web.Response:
    parts, serving = request.app[PARTS], request.app[SERVING]
    services, gateway = parts.services, parts.road.clearance.gateway
    gateway.refresh()
    return web.json_response(
        {
            "pid": os.getpid(),
            "version": metadata.version("stockade"),
            "home": str(services.home.path),
            "home_id": services.home_id,
            "engine": services.engine.url,
            "engine_up": services.engine.up,
            "metrics_url": serving.metrics_url,
            "sandboxes": len(services.records.all()),
            "problems": list(filter(None, (serving.metrics_problem, services.journal.problem, gateway.problem))),
        }
    )


@routes.post("/v1/stop")
async def stop(request: web.Request) -> web.Response:
    request.app[SERVING].stopping.set()
    return web.json_response({"pid": os.getpid()})


@routes.get("/v1/events")
async def events(request: web.Request) -> web.Response:
    """Takes the fields of `Filter`, and `wait`: for how many seconds to wait while there is nothing to report."""
    services, query = services_of(request), request.query
    after, limit = number_of(request, "after"), number_of(request, "limit")
    wanted = Filter(
        query.get("sandbox"),
        query.get("type"),
        number_of(request, "since"),
        None if after is None else int(after),
        max(int(limit or Filter.limit), 1),
    )
    give_up = time.monotonic() + min(number_of(request, "wait") or 0, _LONGEST_WAIT)
    # What a gate has just decided belongs in the answer. A full disk must not hide what is there already.
    with contextlib.suppress(JournalUnavailable):
        services.spools.poll()
    while not (found := await asyncio.to_thread(read_events, services.journal.path, wanted)):
        if time.monotonic() >= give_up or is_gone(request) or request.app[SERVING].stopping.is_set():
            break
        await asyncio.sleep(0.2)
    return web.json_response(found)
