"""Routes for running commands, for verdicts and for approvals."""

from typing import Any

from aiohttp import web

from stockade.client.wire import WHOLE_QUERY
from stockade.plan import profile
from stockade.spec.run import CheckSpec, ExecSpec, RunSpec
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.requests import PARTS, SERVING, Body, actor_of, body_of, name_of, services_of
from stockade_supervisor.backends.process import call_off
from stockade_supervisor.capacity import check_permitted
from stockade_supervisor.commands.ceilings import output_caps, within_ceilings
from stockade_supervisor.commands.command import Command

routes = web.RouteTableDef()
_TERMINAL_CUT = "The output has reached its cap, so no more is shown. The command runs on, and still gets your keys."


@routes.post("/v1/runs")
async def run(request: web.Request) -> web.StreamResponse:
    return await _serve(request, RunSpec)


@routes.post("/v1/sandboxes/{name}/exec")
async def execute(request: web.Request) -> web.StreamResponse:
    return await _serve(request, ExecSpec)


async def _serve(request: web.Request, kind: type[RunSpec | ExecSpec]) -> web.StreamResponse:
    road, config = request.app[PARTS].road, services_of(request).config
    channel = HttpChannel(request, road.output_budget)
    channel.offer_facts()

    async def work(body: Body) -> dict[str, Any]:
        asked: RunSpec | ExecSpec = kind.parse(body)
        spec = within_ceilings(config, asked)
        channel.caps = output_caps(config, spec, whole=request.query.get(WHOLE_QUERY, "").split())
        if isinstance(spec, ExecSpec) and spec.tty:
            # A person would think that it hangs.
            channel.on_cut = lambda: channel.notice(_TERMINAL_CUT)
        return await road.take(Command(spec, name_of(request) if kind is ExecSpec else None), channel)

    return await channel.serve(work)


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
