"""Routes for running commands, for verdicts and for approvals."""

from typing import Any

from aiohttp import web

from stockade.plan import profile
from stockade.run_spec import CheckSpec, ExecSpec, RunSpec
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.requests import PARTS, SERVING, actor_of, body_of, name_of, services_of
from stockade_supervisor.capacity import check_permitted
from stockade_supervisor.commands.ceilings import within_ceilings
from stockade_supervisor.commands.command import Command
from stockade_supervisor.commands.process import call_off

routes = web.RouteTableDef()


@routes.post("/v1/runs")
async def run(request: web.Request) -> web.StreamResponse:
    channel = HttpChannel(request)
    return await channel.serve(lambda body: _take(request, channel, RunSpec.parse(body)))


@routes.post("/v1/sandboxes/{name}/exec")
async def execute(request: web.Request) -> web.StreamResponse:
    channel = HttpChannel(request)
    return await channel.serve(lambda body: _take(request, channel, ExecSpec.parse(body), name_of(request)))


async def _take(
    request: web.Request, channel: HttpChannel, asked: RunSpec | ExecSpec, sandbox: str | None = None
) -> dict[str, Any]:
    spec = within_ceilings(services_of(request).config, asked)
    # A terminal is read by a person, and would seem to hang at the cap.
    if not (isinstance(spec, ExecSpec) and spec.tty and "max_output" not in spec.model_fields_set):
        channel.max_output = spec.max_output
    return await request.app[PARTS].road.take(Command(spec, sandbox), channel)


@routes.post("/v1/commands/{handle}/cancel")
async def cancel(request: web.Request) -> web.Response:
    if channel := request.app[SERVING].channels.get(request.match_info["handle"]):
        call_off(channel, "The caller cancelled the command.")
    return web.json_response({"found": channel is not None})


@routes.post("/v1/commands/{handle}/resize")
async def resize(request: web.Request) -> web.Response:
    body = await body_of(request)
    channel = request.app[SERVING].channels.get(request.match_info["handle"])
    if channel and channel.on_resize:
        channel.on_resize(body.typed("rows", int), body.typed("columns", int))
    return web.json_response({"found": channel is not None})


@routes.get("/v1/pools")
async def pools(request: web.Request) -> web.Response:
    road = request.app[PARTS].road
    return web.json_response({"run": road.runs.pool.shown(), "exec": road.execs.pool.shown()})


@routes.post("/v1/check")
async def check(request: web.Request) -> web.Response:
    spec = CheckSpec.parse(await body_of(request))
    check_permitted(services_of(request).config, policy=spec.policy)
    clearance = request.app[PARTS].road.clearance
    ruling = await clearance.judge(spec, profile.WORKSPACE, spec.policy)
    verdict = {"verdict": ruling.verdict, "rule": ruling.rule, "reason": ruling.reason}
    return web.json_response(verdict | {"warning": clearance.gateway.problem})


@routes.get("/v1/approvals")
async def approvals(request: web.Request) -> web.Response:
    return web.json_response([each.shown() for each in request.app[PARTS].road.clearance.approvals.pending()])


@routes.post("/v1/approvals/{id}/approve")
async def approve(request: web.Request) -> web.Response:
    token = request.app[PARTS].road.clearance.approvals.grant(request.match_info["id"], actor_of(request))
    return web.json_response({"id": request.match_info["id"], "token": token})


@routes.post("/v1/approvals/{id}/deny")
async def deny(request: web.Request) -> web.Response:
    request.app[PARTS].road.clearance.approvals.deny(request.match_info["id"], actor_of(request))
    return web.json_response({"id": request.match_info["id"]})
