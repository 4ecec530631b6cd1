"""Owns the short background jobs that no request waits for."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

import structlog

from stockade.errors import StockadeError

log = structlog.get_logger()
T = TypeVar("T")


class Tasks:
    """A job that fails is logged, and ends nothing else."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def spawn(self, job: Coroutine[Any, Any, T], name: str) -> asyncio.Task[T]:
        """Start a job, and keep it from the garbage collector."""
        task = asyncio.create_task(job, name=name)
        self._running.add(task)
        task.add_done_callback(self._ended)
        return task

    async def finish(self, seconds: float) -> None:
        """Wait for all jobs and for those that they spawn, then cancel the rest."""
        loop = asyncio.get_running_loop()
        give_up = loop.time() + seconds
        while self._running and loop.time() < give_up:
            await asyncio.wait(self._running, timeout=give_up - loop.time())
        await cancel(*self._running)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            trace = None if isinstance(error, StockadeError) else error
            log.warning("job failed", job=task.get_name(), error=str(error), exc_info=trace)


async def cancel(*tasks: asyncio.Task[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
