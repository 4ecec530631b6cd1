"""Serves /metrics on the address in STOCKADE_METRICS."""

import contextlib
import os
from collections.abc import AsyncIterator

from aiohttp import web

from stockade_supervisor.api.requests import Serving
from stockade_supervisor.parts import Parts

DEFAULT_ADDRESS = "127.0.0.1:9477"


@contextlib.asynccontextmanager
async def serve_metrics(parts: Parts, serving: Serving) -> AsyncIterator[None]:
    """Sets `serving.metrics_url`, or else `serving.metrics_problem`: enforcement goes on without metrics."""
    address = os.environ.get("STOCKADE_METRICS") or DEFAULT_ADDRESS
    host, _, port = address.rpartition(":")
    runner = web.AppRunner(web.Application(), access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, int(port)).start()
        serving.metrics_url = f"http://{host}:{runner.addresses[0][1]}/metrics"
    except (OSError, ValueError) as error:
        serving.metrics_problem = f"Metrics are not served at {address}: {error}. Set STOCKADE_METRICS."
    try:
        yield
    finally:
        await runner.cleanup()
