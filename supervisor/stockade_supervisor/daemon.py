"""Runs the supervisor: starts its loops and its servers, and stops them in order."""

import asyncio
import contextlib
import os
import resource
import signal
import time
from collections.abc import Callable

import structlog
from aiohttp import web

from stockade.config import load_config
from stockade.engine_address import engine_url
from stockade.errors import StockadeError
from stockade.home import Home
from stockade_supervisor import logs
from stockade_supervisor.api.app import application
from stockade_supervisor.api.requests import Serving
from stockade_supervisor.commands.process import call_off
from stockade_supervisor.listening import home_lock, home_socket
from stockade_supervisor.metrics import serve_metrics
from stockade_supervisor.parts import Parts
from stockade_supervisor.sandboxes import gate_files, quota
from stockade_supervisor.sandboxes.claims import RUN_PREFIX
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
        asyncio.run(_serve(home, on_demand, ready))


async def _serve(home: Home, on_demand: bool, ready: Callable[[], None]) -> None:
    services = Services(home, load_config(home), engine_url())
    parts, serving = Parts(services), Serving()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, serving.stopping.set)
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(services.journal.close)
        stack.push_async_callback(services.engine.close)
        _resume(services)
        await stack.enter_async_context(serve_metrics(parts, serving))
        runner = web.AppRunner(application(parts, serving), access_log=None, shutdown_timeout=_STOP_SECONDS)
        await runner.setup()
        parts.reconciler.start()
        stack.push_async_callback(_wind_down, parts, serving, runner)
        await web.SockSite(runner, stack.enter_context(home_socket(home, services.config.socket_group))).start()
        log.info("started", home=str(home.path), engine=services.engine.url, metrics=serving.metrics_url)
        ready()
        await _run_loops(parts, serving, on_demand)
    log.info("stopped")


def _resume(services: Services) -> None:
    """Take up the spools of gates that ran meanwhile, and make again what a reboot has taken."""
    for record in services.records.all():
        with contextlib.suppress(StockadeError):
            gate_files.prepare(services, record.claim)
            # The last supervisor may have been killed between writing the one and the other.
            if record.running:
                gate_files.set_deadline(record.claim, record.deadline)
            else:
                gate_files.revoke_deadline(record.claim)
    for folder in services.gates_folder.glob(f"{RUN_PREFIX}*"):
        with contextlib.suppress(StockadeError):
            services.spools.follow(folder.name, folder / "spool", None)
            gate_files.discard(services, folder.name)


async def _run_loops(parts: Parts, serving: Serving, on_demand: bool) -> None:
    """A loop that dies ends the daemon, where it is seen, instead of leaving it half alive."""
    watcher = parts.watcher
    async with asyncio.TaskGroup() as group:
        jobs = {
            "engine events": watcher.follow_engine(),
            "spools": watcher.follow_spools(),
            "strays": watcher.clear_strays(),
            "sweep": watcher.sweep(),
            "recovery": parts.road.recover(),
            "chores": _chores(parts, serving, on_demand),
            "retention": _retention(parts),
        }
        loops = [group.create_task(job, name=name) for name, job in jobs.items()]
        await serving.stopping.wait()
        for loop in loops:
            loop.cancel()


async def _chores(parts: Parts, serving: Serving, on_demand: bool) -> None:
    services = parts.services
    while True:
        await asyncio.sleep(_CHORE_SECONDS)
        with contextlib.suppress(StockadeError):
            services.records.flush()
        parts.road.runs.pool.drain()
        parts.road.execs.pool.drain()
        if serving.requests or services.records.all():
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
    parts.reconciler.stop()
    parts.road.runs.pool.drain(everything=True)
    parts.road.execs.pool.drain(everything=True)
    for record in parts.services.records.all():
        await quota.let_go(record.name)
    await parts.services.tasks.finish(_STOP_SECONDS)
