"""A command's caller, at the other end of one HTTP request. `stockade.wire` has the format."""

import asyncio
import contextlib
import json
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from stockade import errors, wire
from stockade.wire import Frame
from stockade_supervisor.api.requests import SERVING, Body, actor_of, is_gone, parse_body
from stockade_supervisor.tasks import cancel

BACKLOG_BYTES = 24 << 20
"""Output kept for a slow reader before the command has to wait. The default caps fit, so none times out for it."""
_WRITE_BYTES = 1 << 18
_BROKEN = (ConnectionError, HttpProcessingError, web.RequestPayloadError)


class HttpChannel:
    def __init__(self, request: web.Request) -> None:
        self._request = request
        self._response = web.StreamResponse(headers={"Content-Type": "application/octet-stream"})
        # In blocks, as one growing buffer would be copied whole, and take up to three times its size.
        self._backlog: deque[bytearray] = deque()
        self._unsent = 0
        self._complete = False
        self._queued, self._sent = asyncio.Event(), asyncio.Event()
        self._passed = {Frame.STDOUT: 0, Frame.STDERR: 0}
        self.actor = actor_of(request)
        self.cancelled: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.on_resize: Callable[[int, int], None] | None = None
        self.max_output: int | None = None
        self.backlog_bytes = BACKLOG_BYTES
        self.truncated = False

    @property
    def gone(self) -> bool:
        return is_gone(self._request)

    async def stdin(self) -> AsyncIterator[bytes]:
        try:
            async for data in self._request.content.iter_any():
                yield data
        except _BROKEN:
            # Input that was cut off must not look complete to the command.
            if not self.cancelled.done():
                self.cancelled.set_result("The caller left before the end of its input.")

    async def output(self, source: Frame, data: bytes) -> None:
        if self.max_output is not None and len(data) > (room := self.max_output - self._passed[source]):
            data, self.truncated = data[:room], True
        if data:
            self._passed[source] += len(data)
            self._queue(wire.pack(source, data))
            while self._unsent > self.backlog_bytes:
                self._sent.clear()
                await self._sent.wait()

    def notice(self, text: str) -> None:
        self._queue(wire.pack(Frame.NOTICE, text.encode(errors="replace")))

    async def serve(self, work: Callable[[Body], Awaitable[dict[str, Any]]]) -> web.StreamResponse:
        """Read the request, do the work while its output is sent, and end with its result or its error."""
        channels = self._request.app[SERVING].channels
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
        if not self._backlog or len(self._backlog[-1]) >= _WRITE_BYTES:
            self._backlog.append(bytearray())
        self._backlog[-1] += frame
        self._unsent += len(frame)
        self._queued.set()

    async def _send(self) -> None:
        """Goes on emptying the queue when the caller has left, so that the command is not held up."""
        with contextlib.suppress(ConnectionError):
            await self._response.prepare(self._request)
        while self._backlog or not self._complete:
            await self._queued.wait()
            data = self._backlog.popleft()
            self._unsent -= len(data)
            if not self._backlog:
                self._queued.clear()
            if not self.gone:
                with contextlib.suppress(ConnectionError):
                    await self._response.write(data)
            self._sent.set()
