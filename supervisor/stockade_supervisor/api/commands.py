"""Routes for running commands."""

from collections.abc import Mapping
from typing import Any

from aiohttp import web

from stockade.client import answers
from stockade.config import Config
from stockade.spec.run import ExecSpec, RunSpec
from stockade_supervisor.api.backlog import OutputBudget
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.requests import SERVING, actor_of, name_of
from stockade_supervisor.api.routing import EVERYONE, ONLOOKERS, WORKERS, route
from stockade_supervisor.api.validation import Asked, Whole
from stockade_supervisor.backends.process import Channel, call_off
from stockade_supervisor.backends.shim.pool import Pool
from stockade_supervisor.commands.command import Command
from stockade_supervisor.commands.pipeline import CommandPipeline

_TERMINAL_CUT = "The output has reached its cap, so no more is shown. The command runs on, and still gets your keys."


class _Size(Asked):
    rows: Whole
    columns: Whole


class CommandRoutes:
    """Runs and execs, which are framed, and what can be done to one that is under way."""

    def __init__(
        self, pipeline: CommandPipeline, budget: OutputBudget, pools: Mapping[str, Pool[Any]], config: Config
    ) -> None:
        self._pipeline, self._budget, self._pools = pipeline, budget, pools
        self._config = config

    @route("POST /v1/runs", WORKERS, answers.Finished, is_command=True)
    async def run(self, channel: HttpChannel, body: RunSpec) -> dict[str, Any]:
        """Run one command in a fresh container."""
        return await self._pipeline.take(Command(channel.fitted(body, self._config, self._budget)), channel)

    @route("POST /v1/sandboxes/{name}/exec", WORKERS, answers.Finished, is_command=True)
    async def execute(self, channel: HttpChannel, body: ExecSpec) -> dict[str, Any]:
        """Run one command in a sandbox."""
        spec = channel.fitted(body, self._config, self._budget)
        if spec.tty:
            # A person would think that it hangs.
            channel.on_cut = lambda: channel.notice(_TERMINAL_CUT)
        return await self._pipeline.take(Command(spec, name_of(channel.request)), channel)

    @route("POST /v1/commands/{handle}/cancel", EVERYONE, answers.Found)
    async def cancel(self, request: web.Request) -> object:
        """End the caller's own stream that has this handle."""
        if channel := _handled(request):
            call_off(channel, "The caller cancelled the command.")
        return {"found": channel is not None}

    @route("POST /v1/commands/{handle}/resize", WORKERS, answers.Found)
    async def resize(self, request: web.Request, body: _Size) -> object:
        """Resize the terminal of the caller's own command that has this handle."""
        channel = _handled(request)
        if channel and channel.on_resize:
            channel.on_resize(body.rows, body.columns)
        return {"found": channel is not None}

    @route("GET /v1/pools", ONLOOKERS, dict[str, answers.Pool])
    async def pools(self, request: web.Request) -> object:
        """Show the processes that wait for a command."""
        return {kind: pool.shown() for kind, pool in self._pools.items()}


def _handled(request: web.Request) -> Channel | None:
    return request.app[SERVING].channels.get((actor_of(request).tenant, request.match_info["handle"]))
