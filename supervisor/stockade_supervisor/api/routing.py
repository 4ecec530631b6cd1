"""How a route is declared: who may call it, what it reads and what it answers. The OpenAPI file is made from this.

A handler takes the request, or its `channel` if it streams, and then a `body` or a `query` of the model that it names.
"""

import dataclasses
import functools
import inspect
import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from aiohttp import web

from stockade.spec.model import Model
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.requests import VISIT
from stockade_supervisor.api.validation import read_json
from stockade_supervisor.grants import Role

F = TypeVar("F", bound=Callable[..., Awaitable[Any]])

EVERYONE = frozenset(Role)
WORKERS = frozenset({Role.AGENT, Role.ADMIN})
APPROVERS = frozenset({Role.APPROVER, Role.ADMIN})
ONLOOKERS = EVERYONE - {Role.AGENT}
ADMINS = frozenset({Role.ADMIN})
SOCKET_ONLY = frozenset[Role]()


@dataclass(frozen=True)
class Route:
    """One method on one path."""

    method: str
    path: str
    roles: frozenset[Role]
    """Of the tokens that may call it. The socket's callers may call all."""
    answer: Any
    """The type of its JSON, or of its last frame. None for a WebSocket."""
    handler: Callable[..., Awaitable[Any]]
    is_command: bool = False
    """It reports its isolation before it reads stdin."""
    checks_owner: bool = False
    """Otherwise its `{name}` is a sandbox, which an agent's token must own."""

    @functools.cached_property
    def _takes(self) -> dict[str, Any]:
        return typing.get_type_hints(self.handler)

    @property
    def streams(self) -> bool:
        return "channel" in self._takes

    @property
    def body(self) -> type[Model] | None:
        return self._takes.get("body")

    @property
    def query(self) -> type[Model] | None:
        return self._takes.get("query")

    async def serve(self, request: web.Request) -> web.StreamResponse:
        """Read what the handler asks for, call it, and send what it returns."""
        if self.streams:
            channel = HttpChannel(request, offers_facts=self.is_command)
            return await channel.serve(lambda values: self.handler(channel, **self._arguments(request, values)))
        answer = await self.handler(request, **self._arguments(request, self.body and await read_json(request)))
        return answer if isinstance(answer, web.StreamResponse) else web.json_response(answer)

    def _arguments(self, request: web.Request, values: object) -> dict[str, Model]:
        given = {"query": self.query.parse(dict(request.query))} if self.query else {}
        if self.body:
            given["body"] = self.body.parse(values)
        if visit := request.get(VISIT):
            return {name: visit.admit(model) for name, model in given.items()}
        return given


def route(line: str, roles: frozenset[Role], answer: Any, **marks: bool) -> Callable[[F], F]:
    """Declare a method as the handler of a line like "GET /v1/status". Its docstring is the route's summary."""

    def declare(handler: F) -> F:
        method, path = line.split()
        vars(handler)["route"] = Route(method, path, roles, answer, handler, **marks)
        return handler

    return declare


def routes_of(*groups: object) -> list[Route]:
    """Those that these objects' methods declare."""
    methods = (method for group in groups for _, method in inspect.getmembers(group, inspect.ismethod))
    return [dataclasses.replace(each.route, handler=each) for each in methods if hasattr(each, "route")]
