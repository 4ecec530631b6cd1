"""The route that proves a sandbox's isolation."""

import contextlib

from aiohttp import web

from stockade_supervisor.api.requests import actor_of, name_of, services_of
from stockade_supervisor.backends.docker.verify import verify
from stockade_supervisor.journal import JournalUnavailable

routes = web.RouteTableDef()


@routes.post("/v1/sandboxes/{name}/verify")
async def check(request: web.Request) -> web.Response:
    services, name, actor = services_of(request), name_of(request), actor_of(request).name
    record = services.records.require(name)
    report = await verify(services, record)
    failed = [each.name for each in report.checks if not each.ok]
    # On a full disk the answer matters more than its record.
    with contextlib.suppress(JournalUnavailable):
        services.journal.record("sandbox.verified", sandbox=name, actor=actor, ok=report.ok, failed=failed)
    return web.json_response(report.to_json() | {"profile": record.spec.profile})
