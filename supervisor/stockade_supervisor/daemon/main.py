"""Runs the supervisor: starts its loops and its servers, and stops them in order."""

import asyncio
import contextlib
import os
import resource
import signal
import time
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

import structlog
from aiohttp import web

from stockade.config import load_config
from stockade.errors import StockadeError
from stockade.host.engine_address import engine_url
from stockade.host.home import Home
from stockade_supervisor.api.app import application
from stockade_supervisor.api.requests import Serving
from stockade_supervisor.backends.docker.sandboxes import recovery
from stockade_supervisor.backends.docker.storage import quota
from stockade_supervisor.backends.process import call_off
from stockade_supervisor.daemon import logs
from stockade_supervisor.daemon.listening import home_lock, home_socket
from stockade_supervisor.daemon.ownership import take_ownership
from stockade_supervisor.daemon.preload import preload
from stockade_supervisor.daemon.wiring import Parts
from stockade_supervisor.metrics import serve_metrics
from stockade_supervisor.sandboxes.resuming import resume
from stockade_supervisor.services import Services

log = structlog.get_logger()
_CHORE_SECONDS = 1.0
_PRUNE_SECONDS = 60.0
_STOP_SECONDS = 15.0


def run(home: Home, *, on_demand: bool = False, ready: Callable[[], None] = lambda: None) -> None:
    """Serve until told to stop. Sandboxes go on running: their gates keep their deadlines."""
    logs.configure()
    os.umask(0o077)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 1 << 16), most_files))
    with home_lock(home):
        preload()
        asyncio.run(_serve(home, on_demand, ready))


async def _serve(home: Home, on_demand: bool, ready: Callable[[], None]) -> None:
    services = Services(home, load_config(home), engine_url())
    parts, serving = Parts(services), Serving()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, serving.stopping.set)
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(services.journal.close)
        stack.push_async_callback(services.engine.close)
        stack.callback(services.reservations.close)
        services.read_only = await take_ownership(services)
        if not services.read_only:
            resume(services)
            if services.journal.behind or not services.records.all():
                await recovery.all_unknown(services)
            await stack.enter_async_context(serve_metrics(parts, serving))
            parts.reconciler.start()
            parts.drafts.resume()
        runner = web.AppRunner(application(parts, serving), access_log=None, shutdown_timeout=_STOP_SECONDS)
        await runner.setup()
        stack.push_async_callback(_wind_down, parts, serving, runner)
        await web.SockSite(runner, stack.enter_context(home_socket(home, services.config.socket_group))).start()
        log.info("started", home=str(home.path), engine=services.engine.url, metrics=serving.metrics_url)
        ready()
        duties = {} if services.read_only else _duties(parts)
        await _run_loops({**duties, "chores": _chores(parts, serving, on_demand)}, serving)
    log.info("stopped")


async def _run_loops(jobs: Mapping[str, Coroutine[Any, Any, None]], serving: Serving) -> None:
    """A loop that dies ends the daemon, where it is seen, instead of leaving it half alive."""
    async with asyncio.TaskGroup() as group:
        loops = [group.create_task(job, name=name) for name, job in jobs.items()]
        await serving.stopping.wait()
        for loop in loops:
            loop.cancel()


def _duties(parts: Parts) -> dict[str, Coroutine[Any, Any, None]]:
    """What only the supervisor that owns the home's id may do."""
    watcher = parts.watcher
    return {
        "engine events": watcher.follow_engine(),
        "spools": watcher.follow_spools(),
        "strays": watcher.clear_strays(),
        "sweep": watcher.sweep(),
        "recovery": parts.road.recover(),
        "retention": _retention(parts),
    }


async def _chores(parts: Parts, serving: Serving, on_demand: bool) -> None:
    services = parts.services
    while True:
        await asyncio.sleep(_CHORE_SECONDS)
        with contextlib.suppress(StockadeError):
            services.records.flush()
        parts.road.runs.pool.drain()
        parts.road.execs.pool.drain()
        if serving.requests or (services.records.all() and not services.read_only):
            serving.last_request = time.monotonic()
        idle = time.monotonic() - serving.last_request > services.config.idle_exit
        # With its folder gone, nobody can reach this supervisor, or even stop it.
        if (on_demand and idle) or not services.home.socket.exists():
            serving.stopping.set()


async def _retention(parts: Parts) -> None:
    services, retention = parts.services, parts.services.config.retention
    while True:
        with contextlib.suppress(StockadeError):
            parts.road.clearance.approvals.prune()
            while services.journal.prune(time.time() - retention.age, retention.events):
                await asyncio.sleep(0.05)
        logs.rotate(services.home.log)
        await asyncio.sleep(min(_PRUNE_SECONDS, max(retention.age, _CHORE_SECONDS)))


async def _wind_down(parts: Parts, serving: Serving, runner: web.AppRunner) -> None:
    serving.stopping.set()
    for channel in serving.channels.values():
        call_off(channel, "The supervisor was stopped, and no command runs without it.")
    await runner.cleanup()
    if parts.services.read_only:
        return
    parts.reconciler.stop()
    parts.road.runs.pool.drain(everything=True)
    parts.road.execs.pool.drain(everything=True)
    for record in parts.services.records.all():
        await quota.let_go(record.name)
    await parts.services.tasks.finish(_STOP_SECONDS)
