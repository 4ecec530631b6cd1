"""What handlers need from a request: the server's state, the caller and a checked body."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any, TypeVar

from aiohttp import web

from stockade.errors import InvalidInput, Unavailable
from stockade.spec.sandbox import check_name
from stockade_supervisor.actors import Actor
from stockade_supervisor.api import validation
from stockade_supervisor.backends.process import Channel

T = TypeVar("T")


@dataclass
class Serving:
    """The state of the server itself."""

    read_only: str | None = None
    """Why this supervisor changes nothing, if its folder is a copy."""
    metrics_url: str | None = None
    metrics_problem: str | None = None
    requests: int = 0
    last_request: float = field(default_factory=time.monotonic)
    channels: dict[str, Channel] = field(default_factory=dict)
    """Commands under way, by the handle that their callers chose."""
    stopping: asyncio.Event = field(default_factory=asyncio.Event)


SERVING = web.AppKey("serving", Serving)


def actor_of(request: web.Request) -> Actor:
    if request.transport is None:
        raise Unavailable("The caller has left.")
    return Actor.of_peer(request.transport.get_extra_info("socket"))


def name_of(request: web.Request) -> str:
    return check_name(request.match_info["name"])


def is_gone(request: web.Request) -> bool:
    return request.transport is None or request.transport.is_closing()


class Body(dict[str, Any]):
    """A request's JSON object. A missing key raises InvalidInput."""

    def __missing__(self, key: str) -> Any:
        raise InvalidInput(f"The request lacks `{key}`.")

    def typed(self, key: str, kind: type[T]) -> T:
        if not isinstance(value := self[key], kind):
            raise InvalidInput(f"In the request, `{key}` must be of type {kind.__name__}.")
        return value


def parse_body(data: bytes) -> Body:
    return Body(validation.json_object(data))


async def body_of(request: web.Request) -> Body:
    return parse_body(await validation.whole_body(request))
