"""Routes for shell and Python sessions."""

from typing import Any, Literal

from aiohttp import web
from pydantic import ConfigDict

from stockade.client import answers
from stockade.config import Config
from stockade.errors import InvalidInput
from stockade.spec.argv import MAX_ARGUMENT_BYTES, Environment
from stockade.spec.fields import Duration, Filled, Size, Text, User
from stockade.spec.run import ExecSpec
from stockade_supervisor.api.backlog import OutputBudget
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.requests import actor_of, name_of
from stockade_supervisor.api.routing import EVERYONE, WORKERS, route
from stockade_supervisor.api.validation import Asked, Name, String
from stockade_supervisor.processes.sessions import Session, Sessions


class _Opening(Asked):
    kind: Literal["shell", "python"]
    name: Name | None = None
    env: Environment | None = None
    cwd: Filled | None = None
    user: User | None = None


class _Step(Asked):
    model_config = ConfigDict(extra="forbid")

    text: String
    timeout: Duration | None = None
    max_output: Size | None = None
    context: dict[Filled, Text] | None = None
    approval: Filled | None = None
    wait_approval: Duration | None = None


class SessionRoutes:
    """A session's command is framed like an exec, with `text` in place of `argv`."""

    def __init__(self, sessions: Sessions, budget: OutputBudget, config: Config) -> None:
        self._sessions, self._budget, self._config = sessions, budget, config

    @route("POST /v1/sandboxes/{name}/sessions", WORKERS, answers.Session)
    async def open(self, request: web.Request, body: _Opening) -> object:
        """Open a shell or Python session, or find the open one of that name."""
        opening = ExecSpec(argv=[body.kind], env=body.env, cwd=body.cwd, user=body.user)
        return await self._sessions.open(name_of(request), body.kind, body.name, opening, actor_of(request))

    @route("GET /v1/sandboxes/{name}/sessions", EVERYONE, list[answers.Session])
    async def listing(self, request: web.Request) -> object:
        """List a sandbox's sessions."""
        return [each.row() for each in self._sessions.of(name_of(request))]

    @route("DELETE /v1/sandboxes/{name}/sessions/{id}", WORKERS, answers.Empty)
    async def close(self, request: web.Request) -> object:
        """Close a session."""
        await self._sessions.close(self._named(request))
        return {}

    @route("POST /v1/sandboxes/{name}/sessions/{id}/run", WORKERS, answers.Evaluated, is_command=True)
    async def run(self, channel: HttpChannel, body: _Step) -> dict[str, Any]:
        """Run a command or a cell in a session."""
        if len(body.text.encode()) > MAX_ARGUMENT_BYTES:
            raise InvalidInput(f"text: Is longer than {MAX_ARGUMENT_BYTES} bytes. Put it in a file, and run that.")
        asked = ExecSpec(argv=["-", body.text], **body.model_dump(exclude={"text"}))
        spec = channel.fitted(asked, self._config, self._budget)
        return await self._sessions.run(self._named(channel.request), spec, channel)

    def _named(self, request: web.Request) -> Session:
        return self._sessions.get(name_of(request), request.match_info["id"])
