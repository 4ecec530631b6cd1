"""Holds a run until the queue admits it, for as long as its caller wants it."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from stockade.spec.run import RunSpec
from stockade_supervisor.backends.process import Cancelled, Channel
from stockade_supervisor.backends.progress import Progress
from stockade_supervisor.commands.queue import RunQueue, Turn

_STEP_SECONDS = 0.5
_QUIET_SECONDS = 3.0


@contextlib.asynccontextmanager
async def in_turn(queue: RunQueue, spec: RunSpec, channel: Channel, progress: Progress) -> AsyncIterator[None]:
    """Sets `progress.queued_ms`, to 0 if it did not wait. The place is kept until the runner has cleared up."""
    user = channel.actor.tenant or channel.actor.uid
    turn = queue.join(user, spec.memory, sum(map(len, (*spec.argv, *spec.env, *spec.env.values()))))
    progress.queued_ms = 0.0
    try:
        if not turn.admitted.done():
            try:
                await _wait(queue, turn, channel)
            finally:
                progress.queued_ms = (time.monotonic() - turn.joined) * 1000
        yield
    finally:
        if progress.removal:
            progress.removal.add_done_callback(lambda _: queue.leave(turn))
        else:
            queue.leave(turn)


async def _wait(queue: RunQueue, turn: Turn, channel: Channel) -> None:
    told = False
    while not turn.admitted.done():
        if not told and time.monotonic() - turn.joined > _QUIET_SECONDS:
            told = True
            channel.notice(queue.obstacle(turn))
        either: list[asyncio.Future[None] | asyncio.Future[str]] = [turn.admitted, channel.cancelled]
        await asyncio.wait(either, timeout=_STEP_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if channel.cancelled.done() or channel.gone:
            why = channel.cancelled.result() if channel.cancelled.done() else "The caller left."
            raise Cancelled(f"{why} The run was still in the queue, and never began.")
