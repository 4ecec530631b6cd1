"""Routes for background processes."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any, Literal

from aiohttp import web

from stockade.client import answers
from stockade.client.wire import Frame
from stockade.config import Config
from stockade.errors import InvalidInput, Unavailable
from stockade.spec.fields import DurationOrZero
from stockade.spec.run import ExecSpec
from stockade_supervisor.api.channel import HttpChannel
from stockade_supervisor.api.requests import actor_of, name_of
from stockade_supervisor.api.routing import EVERYONE, WORKERS, route
from stockade_supervisor.api.validation import Asked, Whole
from stockade_supervisor.backends.process import while_wanted
from stockade_supervisor.commands.ceilings import within_ceilings
from stockade_supervisor.commands.execs import Execs
from stockade_supervisor.processes.background import Background, Processes
from stockade_supervisor.records.store import Records

_FOLLOW_SECONDS = 0.05
_CUT_OFF = "The input was cut off. The process may have got its start."
_LEFT = "The call was cut short. The process is as it was: ask again."


class _Reading(Asked):
    mode: Literal["now", "wait", "follow"] = "now"
    """`wait` sends the output once the process has ended, and `follow` as it comes."""
    timeout: DurationOrZero | None = None
    stdout: Whole = 0
    stderr: Whole = 0
    """The offsets to read from."""


class _Input(Asked):
    close: bool = False


class ProcessRoutes:
    """Each answer holds the process's row as it is afterwards. Those that move data are framed like a command."""

    def __init__(self, processes: Processes, execs: Execs, records: Records, config: Config) -> None:
        self._processes, self._execs, self._records, self._config = processes, execs, records, config

    @route("POST /v1/sandboxes/{name}/processes", WORKERS, answers.Spawned)
    async def spawn(self, channel: HttpChannel, body: ExecSpec) -> dict[str, Any]:
        """Start a command in the background."""
        spec = within_ceilings(self._config, body)
        if spec.tty:
            raise InvalidInput("tty: A background process has no terminal. Leave one of the two out.")
        return await self._processes.spawn(name_of(channel.request), spec, channel)

    @route("GET /v1/sandboxes/{name}/processes", EVERYONE, list[answers.Background])
    async def listing(self, request: web.Request) -> object:
        """List a sandbox's background processes."""
        return [each.row() for each in self._processes.of(name_of(request))]

    @route("GET /v1/sandboxes/{name}/processes/{id}", EVERYONE, answers.Background)
    async def read(self, request: web.Request) -> object:
        """Show one background process."""
        return self._named(request).row()

    @route("POST /v1/sandboxes/{name}/processes/{id}/kill", WORKERS, answers.Background)
    async def kill(self, request: web.Request) -> object:
        """End a background process, with all that it has started."""
        await self._processes.kill(process := self._named(request), actor_of(request).name)
        return process.row()

    @route("POST /v1/sandboxes/{name}/processes/{id}/output", EVERYONE, answers.Printed)
    async def output(self, channel: HttpChannel, body: _Reading) -> dict[str, Any]:
        """Send what a background process has printed."""
        with self._in_use(channel.request):
            return await while_wanted(_send(self._named(channel.request), body, channel), channel, _LEFT)

    @route("POST /v1/sandboxes/{name}/processes/{id}/input", WORKERS, answers.Background)
    async def write(self, channel: HttpChannel, body: _Input) -> dict[str, Any]:
        """Pass stdin on to a background process."""

        async def pieces() -> AsyncIterator[bytes]:
            async for piece in channel.stdin():
                yield piece
            if channel.cancelled.done():
                raise Unavailable(_CUT_OFF)

        with self._in_use(channel.request):
            process = self._named(channel.request)
            writing = self._processes.write(process, pieces(), close=body.close, actor=channel.actor.name)
            await while_wanted(writing, channel, _CUT_OFF)
            return process.row()

    def _named(self, request: web.Request) -> Background:
        return self._processes.get(name_of(request), request.match_info["id"])

    def _in_use(self, request: web.Request) -> contextlib.AbstractContextManager[None]:
        record = self._records.require(name_of(request))
        return self._execs.using(record) if record.admitted else contextlib.nullcontext()


async def _send(process: Background, body: _Reading, channel: HttpChannel) -> dict[str, Any]:
    offsets, dropped = {Frame.STDOUT: body.stdout, Frame.STDERR: body.stderr}, 0

    async def catch_up() -> None:
        nonlocal dropped
        for stream in offsets:
            # No further than it has come by now, or a busy process would never let this end.
            end = process.kept.length(stream)
            while offsets[stream] < end:
                start, data = process.kept.read(stream, offsets[stream])
                if gap := start - offsets[stream]:
                    dropped, channel.truncated = dropped + gap, True
                    channel.notice(f"{gap:,} bytes of {stream.name.lower()} were dropped: only the newest is kept.")
                offsets[stream] = start + len(data) if data else end
                await channel.output(stream, data)

    clock = asyncio.get_running_loop().time
    give_up = clock() + (0 if body.mode == "now" else 1e9 if body.timeout is None else body.timeout)
    while not process.ended.is_set() and (left := give_up - clock()) > 0:
        if body.mode == "follow":
            await catch_up()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.ended.wait(), min(left, _FOLLOW_SECONDS) if body.mode == "follow" else left)
    row = process.row()
    if body.mode != "wait" or not row["running"]:
        await catch_up()
    channel.truncated |= bool(row["result"] and row["result"]["truncated"])
    return row | {"dropped": dropped, "offsets": list(offsets.values())}
