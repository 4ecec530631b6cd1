"""The route that builds an image."""

from collections.abc import AsyncIterator
from typing import Any

from stockade.client import answers
from stockade.client.wire import Frame
from stockade.errors import Refused, Unavailable
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.routing import WORKERS, route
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

    @route("POST /v1/builds", WORKERS, answers.Built)
    async def build(self, channel: HttpChannel, body: _Build) -> dict[str, Any]:
        """Build an image. Any output asks for the context, as tar members on stdin. A token needs `builds`."""
        if (token := channel.actor.token) and not token.builds:
            raise Refused(
                f"The token {token.name} may not build images: a build is not sandboxed, and reaches all that the "
                "supervisor's host does. Give a ready `image`, or ask the operator for a token with --builds."
            )

        async def upload() -> AsyncIterator[bytes]:
            await channel.output(Frame.STDOUT, b"send")
            async for data in channel.upload():
                yield data
            if channel.cancelled.done():
                raise Unavailable(_CALLED_OFF)

        building = self._images.build(body.recipe(), upload, channel.notice)
        return {"image": await while_wanted(building, channel, _CALLED_OFF)}
