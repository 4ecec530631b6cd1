"""Runs the supervisor: starts its loops and its servers, and stops them in order."""

import asyncio
import contextlib
import os
import resource
import signal
from collections.abc import Callable

import structlog
from aiohttp import web

from stockade.config import load_config
from stockade.host.home import Home
from stockade_supervisor.api.requests import Serving
from stockade_supervisor.backends.process import SUPERVISOR_STOPPED, call_off
from stockade_supervisor.daemon import logs
from stockade_supervisor.daemon.listening import home_lock, home_socket
from stockade_supervisor.daemon.preload import preload
from stockade_supervisor.daemon.wiring import STOP_SECONDS, Loops, wire

log = structlog.get_logger()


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
    config, serving = load_config(home), Serving()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, serving.stopping.set)
    async with contextlib.AsyncExitStack() as stack:
        app, loops = await stack.enter_async_context(wire(home, config, serving, exit_when_idle=on_demand))
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=STOP_SECONDS)
        await runner.setup()
        stack.push_async_callback(_wind_down, serving, runner)
        await web.SockSite(runner, stack.enter_context(home_socket(home, config.socket_group))).start()
        ready()
        await _run_loops(loops, serving)
    log.info("stopped")


async def _run_loops(jobs: Loops, serving: Serving) -> None:
    """A loop that dies ends the daemon, where it is seen, instead of leaving it half alive."""
    async with asyncio.TaskGroup() as group:
        loops = [group.create_task(job(), name=name) for name, job in jobs.items()]
        await serving.stopping.wait()
        for loop in loops:
            loop.cancel()


async def _wind_down(serving: Serving, runner: web.AppRunner) -> None:
    serving.stopping.set()
    for channel in serving.channels.values():
        call_off(channel, SUPERVISOR_STOPPED)
    await runner.cleanup()
