"""The routes that a supervisor serves."""

import asyncio
import functools
import tempfile
from pathlib import Path

from stockade.config import Config
from stockade_supervisor.api import openapi
from stockade_supervisor.api.requests import Serving
from stockade_supervisor.daemon.wiring import wire
from tests.support.site import Site


@functools.cache
def _application():
    async def ask(home):
        async with wire(home, Config(), Serving(), exit_when_idle=False) as (app, _):
            return app

    with tempfile.TemporaryDirectory() as folder, Site(Path(folder), DOCKER_HOST=f"unix://{folder}/none") as site:
        return asyncio.run(ask(site.home))


def served_routes():
    """Each as "METHOD /path"."""
    return [f"{route.method} {route.resource.canonical}" for route in _application().router.routes()]


def openapi_text():
    return openapi.text([route.handler.__self__ for route in _application().router.routes() if route.method != "HEAD"])
