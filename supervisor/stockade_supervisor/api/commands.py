"""Routes for running commands."""

from collections.abc import Mapping
from typing import Any

from aiohttp import web

from stockade.client.wire import WHOLE_QUERY
from stockade.config import Config
from stockade.spec.run import ExecSpec, RunSpec
from stockade_supervisor.api.backlog import OutputBudget
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.requests import SERVING, Body, body_of, name_of
from stockade_supervisor.backends.process import call_off
from stockade_supervisor.backends.shim.pool import Pool
from stockade_supervisor.commands.ceilings import output_caps, within_ceilings
from stockade_supervisor.commands.command import Command
from stockade_supervisor.commands.pipeline import CommandPipeline

_TERMINAL_CUT = "The output has reached its cap, so no more is shown. The command runs on, and still gets your keys."


class CommandRoutes:
    """Runs and execs, which are framed, and what can be done to one that is under way."""

    def __init__(
        self, pipeline: CommandPipeline, budget: OutputBudget, pools: Mapping[str, Pool[Any]], config: Config
    ) -> None:
        self._pipeline, self._budget, self._pools = pipeline, budget, pools
        self._config = config

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/runs", self.run),
            web.post("/v1/sandboxes/{name}/exec", self.execute),
            web.post("/v1/commands/{handle}/cancel", self.cancel),
            web.post("/v1/commands/{handle}/resize", self.resize),
            web.get("/v1/pools", self.pools),
        ]

    async def run(self, request: web.Request) -> web.StreamResponse:
        return await self._serve(request, RunSpec)

    async def execute(self, request: web.Request) -> web.StreamResponse:
        return await self._serve(request, ExecSpec)

    async def _serve(self, request: web.Request, kind: type[RunSpec | ExecSpec]) -> web.StreamResponse:
        config = self._config
        channel = HttpChannel(request, self._budget)
        channel.offer_facts()

        async def work(body: Body) -> dict[str, Any]:
            asked: RunSpec | ExecSpec = kind.parse(body)
            spec = within_ceilings(config, asked)
            channel.caps = output_caps(config, spec, whole=request.query.get(WHOLE_QUERY, "").split())
            if isinstance(spec, ExecSpec) and spec.tty:
                # A person would think that it hangs.
                channel.on_cut = lambda: channel.notice(_TERMINAL_CUT)
            return await self._pipeline.take(Command(spec, name_of(request) if kind is ExecSpec else None), channel)

        return await channel.serve(work)

    async def cancel(self, request: web.Request) -> web.Response:
        if channel := request.app[SERVING].channels.get(request.match_info["handle"]):
            call_off(channel, "The caller cancelled the command.")
        return web.json_response({"found": channel is not None})

    async def resize(self, request: web.Request) -> web.Response:
        body = await body_of(request)
        channel = request.app[SERVING].channels.get(request.match_info["handle"])
        if channel and channel.on_resize:
            channel.on_resize(body.typed("rows", int), body.typed("columns", int))
        return web.json_response({"found": channel is not None})

    async def pools(self, request: web.Request) -> web.Response:
        return web.json_response({kind: pool.shown() for kind, pool in self._pools.items()})
