"""Routes that report on the supervisor itself, on its journal and on what sandboxes use."""

import asyncio
import contextlib
import os
import time
from typing import Annotated

from aiohttp import web
from pydantic import Field

from stockade.errors import NotFound
from stockade.host import installation
from stockade_supervisor.api.event_answer import send_events
from stockade_supervisor.api.requests import PARTS, SERVING, is_gone, name_of, services_of
from stockade_supervisor.api.validation import LARGEST, Asked, String, Whole, read_query
from stockade_supervisor.journal import JournalUnavailable
from stockade_supervisor.journal.history import history, latest
from stockade_supervisor.journal.queries import Filter, find_ids
from stockade_supervisor.sandboxes.leases import shown_spec
from stockade_supervisor.sandboxes.rows import row
from stockade_supervisor.services import Services

routes = web.RouteTableDef()
_LONGEST_WAIT = 30
_SAMPLE_SECONDS = 1.0
_RECENT_BLOCKS = 100


class _Events(Asked):
    """The fields of `Filter`, and `wait`: for how many seconds to wait while there is nothing to report."""

    sandbox: String | None = None
    type: String | None = None
    since: float | None = None
    after: Annotated[int, Field(ge=-1, lt=LARGEST)] | None = None
    limit: Whole = 0
    wait: float = 0


@routes.get("/v1/status")
async def status(request: web.Request) -> web.Response:
    parts, serving = request.app[PARTS], request.app[SERVING]
    services, gateway = parts.services, parts.road.clearance.gateway
    gateway.refresh()
    problems = (serving.metrics_problem, services.journal.problem, gateway.problem, *services.problems())
    return web.json_response(
        {
            "pid": os.getpid(),
            "version": installation.this().version,
            "home": str(services.home.path),
            "home_id": services.home_id,
            "engine": services.engine.url,
            "engine_up": services.engine.up,
            "metrics_url": serving.metrics_url,
            "sandboxes": len(services.records.all()),
            "read_only": bool(services.read_only),
            "problems": list(filter(None, problems)),
        }
    )


@routes.post("/v1/stop")
async def stop(request: web.Request) -> web.Response:
    request.app[SERVING].stopping.set()
    return web.json_response({"pid": os.getpid()})


@routes.get("/v1/events")
async def events(request: web.Request) -> web.StreamResponse:
    services, asked = services_of(request), read_query(request, _Events)
    wanted = Filter(asked.sandbox, asked.type, asked.since, asked.after, asked.limit or Filter.limit)
    give_up = time.monotonic() + min(asked.wait, _LONGEST_WAIT)
    _catch_up(services)
    while not (found := await asyncio.to_thread(find_ids, services.journal.path, wanted)):
        if time.monotonic() >= give_up or is_gone(request) or request.app[SERVING].stopping.is_set():
            break
        await asyncio.sleep(0.2)
    return await send_events(request, services.journal.path, found)


@routes.get("/v1/history/{name}")
async def inspect(request: web.Request) -> web.Response:
    """The keys of an `ls` row, while there is one, with the spec and what the journal holds."""
    services, name = services_of(request), name_of(request)
    _catch_up(services)
    story = await asyncio.to_thread(history, services.journal.path, name)
    record = services.records.get(name)
    if record:
        facts = row(record) | ({"spec": shown_spec(record.spec)} if record.admitted else {})
    elif story["lifecycle"]:
        facts = {"state": "removed"}
    else:
        raise NotFound(f"There is no sandbox named {name}, and none in the journal. `stockade ls` lists them.")
    return web.json_response({"name": name} | story | facts)


@routes.get("/v1/top")
async def top(request: web.Request) -> web.Response:
    parts = request.app[PARTS]
    services = parts.services
    _catch_up(services)
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(parts.usage.sample(), _SAMPLE_SECONDS)
    sandboxes = [
        {key: value for key, value in row(record).items() if key in ("name", "state", "expires_at")}
        | vars(parts.usage.of(record))
        | {"limits": record.spec.limits.model_dump(mode="json") if record.admitted else {}}
        for record in services.records.all()
    ]
    blocks = await asyncio.to_thread(latest, services.journal.path, ("policy.blocked", "egress.denied"), _RECENT_BLOCKS)
    return web.json_response(
        {
            "engine_up": services.engine.up,
            "approvals_pending": len(parts.road.clearance.approvals.pending()),
            "sandboxes": sandboxes,
            # A gate's events are journalled a moment after they happen.
            "blocks": sorted(blocks, key=lambda event: event["time"]),
        }
    )


def _catch_up(services: Services) -> None:
    """What a gate has just decided belongs in the answer. A full disk must not hide what is there already."""
    with contextlib.suppress(JournalUnavailable):
        services.spools.poll()
