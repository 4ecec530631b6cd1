"""A mock supervisor, on the socket of a temporary home. One thread serves all its connections."""

import asyncio
import contextlib
import json
import queue
import threading

import pytest
from aiohttp import web

from stockade.client import wire
from stockade.host import installation
from stockade.host.home import Home

ROW = {"name": "box", "state": "running", "expires_at": "2030-01-01T00:00:00+00:00", "container": "agent"}
ROW |= {"owner": "sdk", "ports": [], "urls": [], "labels": {}, "lost_values": []}


class Caller:
    """The mock's end of a framed request."""

    def __init__(self, request, response, cancelled):
        self.stdin, self._response, self.cancelled = request.content, response, cancelled

    async def send(self, kind, payload):
        await self._response.write(wire.pack(kind, payload if type(payload) is bytes else json.dumps(payload).encode()))


class MockSupervisor:
    def __init__(self, home):
        self.home, self.row, self.seen = home, dict(ROW), []
        self._cancels = {}
        self.answers = {"GET sandboxes/box": self.row, "POST sandboxes": self.row, "DELETE claims/box": {}}
        """By route: JSON, or an async function that returns it."""
        self.streams = {}
        """By route: an async function of a `Caller`, which returns the result."""

    async def serve(self, started):
        runner = web.ServerRunner(web.Server(self._answer, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        with self.home.socket_address() as address:
            # A short queue, which a burst of callers fills.
            await web.UnixSite(runner, address, backlog=8).start()
        stopped, loop = asyncio.Event(), asyncio.get_running_loop()
        started.put(lambda: loop.call_soon_threadsafe(stopped.set))
        await stopped.wait()
        await runner.cleanup()

    async def _answer(self, request):
        route = f"{request.method} {request.path.removeprefix('/v1/')}"
        self.seen.append(route)
        headers = {installation.HEADER: installation.this().header()}
        if route in self.streams:
            return await self._stream(request, self.streams[route], headers)
        if route.endswith("/cancel"):
            if cancelled := self._cancels.get(route.split("/")[1]):
                cancelled.set()
            return web.json_response({"found": bool(cancelled)}, headers=headers)
        answer = self.answers[route]
        return web.json_response(await answer() if callable(answer) else answer, headers=headers)

    async def _stream(self, request, work, headers):
        cancelled = self._cancels[request.query["handle"]] = asyncio.Event()
        await request.content.readexactly(wire.HEAD.unpack(await request.content.readexactly(wire.HEAD.size))[1])
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        caller = Caller(request, response, cancelled)
        with contextlib.suppress(ConnectionError):
            await caller.send(wire.Frame.RESULT, await work(caller))
        return response


@pytest.fixture
def mock(tmp_path, monkeypatch):
    monkeypatch.setenv("STOCKADE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine.sock")
    Home().create()
    supervisor, started = MockSupervisor(Home()), queue.Queue()
    thread = threading.Thread(target=asyncio.run, args=(supervisor.serve(started),))
    thread.start()
    stop = started.get(timeout=30)
    yield supervisor
    stop()
    thread.join()
