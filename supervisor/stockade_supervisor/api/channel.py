"""A command's caller, at the other end of one HTTP request. `stockade.client.wire` has the format."""

import asyncio
import contextlib
import json
import select
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from stockade import errors
from stockade.client import wire
from stockade.client.wire import Frame
from stockade_supervisor.api.backlog import Backlog, OutputBudget
from stockade_supervisor.api.requests import SERVING, Body, actor_of, is_gone, parse_body
from stockade_supervisor.backends.process import SUPERVISOR_STOPPED, call_off
from stockade_supervisor.tasks import cancel

# A reader that takes a block within this time is keeping up, and its output stays off the disk.
_PATIENCE_SECONDS = 0.01
_BROKEN = (ConnectionError, HttpProcessingError, web.RequestPayloadError)


class HttpChannel:
    """A `Caller` whose output and result go out as frames."""

    def __init__(self, request: web.Request, budget: OutputBudget | None = None) -> None:
        """Without a budget, the work goes at the pace of its reader."""
        self._request = request
        self._response = web.StreamResponse(headers={"Content-Type": "application/octet-stream"})
        self._backlog = Backlog(budget)
        self._complete = False
        self._queued, self._sent = asyncio.Event(), asyncio.Event()
        self._passed = {Frame.STDOUT: 0, Frame.STDERR: 0}
        self.actor = actor_of(request)
        self.cancelled: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.on_resize: Callable[[int, int], None] | None = None
        self.caps: Mapping[Frame, int] = {}
        self.on_cut: Callable[[], None] = lambda: None
        self.truncated = False
        self.held_up = False
        """Whether the work has had to wait for the reader."""

    @property
    def gone(self) -> bool:
        if is_gone(self._request):
            return True
        # aiohttp does not notice while it has stopped reading, behind input that the command has not taken.
        hung_up = select.poll()
        hung_up.register(self._request.get_extra_info("socket"), select.POLLHUP)
        return bool(hung_up.poll(0))

    def offer_facts(self) -> None:
        """Before `serve`, by a route that will call `report` before it reads stdin."""
        if wire.FACTS_QUERY in self._request.query:
            self._response.headers[wire.FACTS_HEADER] = "1"

    def report(self, facts: Mapping[str, Any]) -> None:
        if wire.FACTS_HEADER in self._response.headers:
            self._queue(wire.pack(Frame.FACTS, json.dumps(facts).encode()))

    async def stdin(self) -> AsyncIterator[bytes]:
        try:
            async for data in self._request.content.iter_any():
                yield data
        except _BROKEN:
            # Input that was cut off must not look complete to the command.
            call_off(self, "The caller left before the end of its input.")

    async def output(self, source: Frame, data: bytes) -> None:
        cap = self.caps.get(source)
        kept = data if cap is None else data[: cap - self._passed[source]]
        if kept:
            self._passed[source] += len(kept)
            self._queue(wire.pack(source, kept))
        if len(kept) < len(data) and not self.truncated:
            self.truncated = True
            self.on_cut()
        if self._backlog.full:
            await self._make_room()

    def notice(self, text: str) -> None:
        self._queue(wire.pack(Frame.NOTICE, text.encode(errors="replace")))

    async def serve(self, work: Callable[[Body], Awaitable[dict[str, Any]]]) -> web.StreamResponse:
        """Read the request, do the work while its output is sent, and end with its result or its error."""
        serving = self._request.app[SERVING]
        channels = serving.channels
        if serving.stopping.is_set():
            call_off(self, SUPERVISOR_STOPPED)
        handle = self._request.query.get("handle") or hex(id(self))
        channels[handle] = self
        sender = asyncio.create_task(self._send(), name="send output")
        try:
            try:
                result = await work(await self._read_request()) | {"truncated": self.truncated}
                self._queue(wire.pack(Frame.RESULT, json.dumps(result).encode()))
            except errors.StockadeError as error:
                self._queue(wire.pack(Frame.ERROR, json.dumps(errors.to_wire(error)).encode()))
            self._complete = True
            await sender
        finally:
            channels.pop(handle, None)
            self._backlog.give_back()
            await cancel(sender)
        return self._response

    async def _read_request(self) -> Body:
        content = self._request.content
        try:
            kind, size = wire.HEAD.unpack(await content.readexactly(wire.HEAD.size))
            if kind != Frame.REQUEST or size > wire.MAX_REQUEST_BYTES:
                raise errors.InvalidInput("The request is too large, or is not a command.")
            return parse_body(await content.readexactly(size))
        except (asyncio.IncompleteReadError, *_BROKEN):
            raise errors.InvalidInput("The request was cut off.") from None

    def _queue(self, frame: bytes) -> None:
        self._backlog.put(frame)
        self._queued.set()

    async def _make_room(self) -> None:
        if not self._backlog.spilled:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self._block_sent()
        while self._backlog.full and not self._backlog.spill():
            self.held_up = True
            await self._block_sent()

    async def _block_sent(self) -> None:
        self._sent.clear()
        await self._sent.wait()

    async def _send(self) -> None:
        """Goes on emptying the backlog when the caller has left, so that the command is not held up."""
        with contextlib.suppress(ConnectionError):
            await self._response.prepare(self._request)
        if transport := self._request.transport:
            # So that a stalled reader's connection keeps the rest of one block, and no more.
            transport.set_write_buffer_limits(0)
        while self._backlog or not self._complete:
            await self._queued.wait()
            if is_gone(self._request):
                self._backlog.give_back()
                self._backlog.take()
            else:
                with contextlib.suppress(ConnectionError):
                    await self._response.write(self._backlog.take())
                    await self._request.writer.drain()
            if not self._backlog:
                self._queued.clear()
            self._sent.set()
