"""The route that builds an image. It is framed like a command: any output asks the caller to send its context."""

from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

from stockade.client.wire import Frame
from stockade.errors import Unavailable
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.validation import Asked, String, Strings
from stockade_supervisor.backends.base import Images, Recipe
from stockade_supervisor.backends.process import while_wanted

_CALLED_OFF = "The build was cancelled."


class _Build(Asked):
    dockerfile: String
    path: String = ""
    title: String
    context: String
    args: Strings
    target: String = ""

    def recipe(self) -> Recipe:
        return Recipe(self.dockerfile, self.path or None, self.title, self.context, self.args, self.target)


class BuildRoutes:
    """Images from callers' Dockerfiles."""

    def __init__(self, images: Images) -> None:
        self._images = images

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/v1/builds", self.build)]

    async def build(self, request: web.Request) -> web.StreamResponse:
        channel = HttpChannel(request)

        async def upload() -> AsyncIterator[bytes]:
            await channel.output(Frame.STDOUT, b"send")
            async for data in channel.stdin():
                yield data
            if channel.cancelled.done():
                raise Unavailable(_CALLED_OFF)

        async def work(body: _Build) -> dict[str, Any]:
            building = self._images.build(body.recipe(), upload, channel.notice)
            return {"image": await while_wanted(building, channel, _CALLED_OFF)}

        return await channel.serve(lambda body: work(_Build.parse(body)))
