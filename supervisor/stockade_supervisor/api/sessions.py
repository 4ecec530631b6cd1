"""Routes for shell and Python sessions."""

from typing import Any, Literal

from aiohttp import web

from stockade.client.wire import WHOLE_QUERY
from stockade.config import Config
from stockade.errors import InvalidInput
from stockade.spec.argv import MAX_ARGUMENT_BYTES, Environment
from stockade.spec.fields import Filled, User
from stockade.spec.run import CommandSpec, ExecSpec
from stockade_supervisor.api.backlog import OutputBudget
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.requests import Body, actor_of, name_of
from stockade_supervisor.api.validation import Asked, Name, String, read_body
from stockade_supervisor.commands.ceilings import output_caps, within_ceilings
from stockade_supervisor.processes.sessions import Session, Sessions

_OF_A_COMMAND = CommandSpec.model_fields.keys() - {"argv", "env", "stdin"}


class _Opening(Asked):
    kind: Literal["shell", "python"]
    name: Name | None = None
    env: Environment | None = None
    cwd: Filled | None = None
    user: User | None = None


class _Text(Asked):
    text: String


class SessionRoutes:
    """A session's command is framed like an exec, with `text` in place of `argv`."""

    def __init__(self, sessions: Sessions, budget: OutputBudget, config: Config) -> None:
        self._sessions, self._budget, self._config = sessions, budget, config

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/sandboxes/{name}/sessions", self.open),
            web.get("/v1/sandboxes/{name}/sessions", self.listing),
            web.post("/v1/sandboxes/{name}/sessions/{id}/run", self.run),
            web.delete("/v1/sandboxes/{name}/sessions/{id}", self.close),
        ]

    async def open(self, request: web.Request) -> web.Response:
        body = await read_body(request, _Opening)
        opening = ExecSpec(argv=[body.kind], env=body.env, cwd=body.cwd, user=body.user)
        row = await self._sessions.open(name_of(request), body.kind, body.name, opening, actor_of(request))
        return web.json_response(row)

    async def listing(self, request: web.Request) -> web.Response:
        return web.json_response([each.row() for each in self._sessions.of(name_of(request))])

    async def close(self, request: web.Request) -> web.Response:
        await self._sessions.close(self._named(request))
        return web.json_response({})

    async def run(self, request: web.Request) -> web.StreamResponse:
        channel = HttpChannel(request, self._budget)
        channel.offer_facts()

        async def work(body: Body) -> dict[str, Any]:
            text = _Text.parse(body).text
            if len(text.encode()) > MAX_ARGUMENT_BYTES:
                raise InvalidInput(f"text: Is longer than {MAX_ARGUMENT_BYTES} bytes. Put it in a file, and run that.")
            if others := sorted(body.keys() - _OF_A_COMMAND - {"text"}):
                raise InvalidInput(f"{others[0]!r:.60} is not an option of a session's command. Leave it out.")
            asked = ExecSpec.parse({key: body[key] for key in body.keys() - {"text"}} | {"argv": ["-", text]})
            spec = within_ceilings(self._config, asked)
            channel.caps = output_caps(self._config, spec, whole=request.query.get(WHOLE_QUERY, "").split())
            return await self._sessions.run(self._named(request), spec, channel)

        return await channel.serve(work)

    def _named(self, request: web.Request) -> Session:
        return self._sessions.get(name_of(request), request.match_info["id"])
