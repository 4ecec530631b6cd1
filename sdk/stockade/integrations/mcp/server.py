"""Serves the tools over stdio, and sees to it that the sandbox goes with the server."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Awaitable, Callable
from importlib.metadata import version

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

from stockade import aio
from stockade.errors import StockadeError
from stockade.integrations.mcp.lasting import LastingTools
from stockade.integrations.mcp.tools import Terms, Tools

_INSTRUCTIONS = """\
These tools work in an isolated Linux sandbox, not on the user's machine. You are not root. Keep files in /data. \
A command may take up to {timeout:g} seconds. A policy judges every command: if one is refused, its reason says why. \
The network is closed, except for hosts that the operator has allowed."""


class _Session:
    """Opens the sandbox on first use: the handshake is not held up, and an idle server uses no TTL."""

    def __init__(self, opener: Callable[[], Awaitable[aio.Sandbox]]) -> None:
        self._opener = opener
        self._lock = asyncio.Lock()
        self._box: aio.Sandbox | None = None
        self.before_closing: Callable[[], Awaitable[None]] | None = None

    async def sandbox(self) -> aio.Sandbox:
        async with self._lock:
            self._box = self._box or await self._opener()
            return self._box

    async def close(self) -> None:
        if self.before_closing:
            await self.before_closing()
        if self._box:
            await self._box.close()


async def serve(opener: Callable[[], Awaitable[aio.Sandbox]], terms: Terms) -> None:
    """Serve until the client closes stdin or a signal ends the process, and then close the sandbox from `opener`."""
    session = _Session(opener)
    tools, lasting = Tools(session.sandbox, terms), LastingTools(session.sandbox, terms)
    session.before_closing = lasting.close
    instructions = _INSTRUCTIONS.format(timeout=terms.timeout)
    server: MCPServer[None] = MCPServer(
        "stockade", instructions=instructions, version=version("stockade"), log_level="WARNING"
    )
    writing = (tools.run_command, tools.write_file, lasting.run_python)
    of_processes = (lasting.start_process, lasting.write_process, lasting.kill_process)
    reading = (tools.read_file, tools.list_files, lasting.read_process, lasting.list_processes)
    for tool in (*writing, *of_processes, *reading):
        server.add_tool(tool, annotations=ToolAnnotations(read_only_hint=tool in reading), structured_output=False)
    leaving = asyncio.create_task(_leave_on_signal(session), name="wait for a signal")
    try:
        await server.run_stdio_async()
    finally:
        await session.close()
        leaving.cancel()


async def _leave_on_signal(session: _Session) -> None:
    caught: asyncio.Queue[int] = asyncio.Queue()
    loop = asyncio.get_running_loop()
    for number in (each for each in signal.Signals if each.name in ("SIGTERM", "SIGINT", "SIGHUP")):
        try:
            loop.add_signal_handler(number, caught.put_nowait, number)
        except NotImplementedError:
            signal.signal(number, lambda number, _: loop.call_soon_threadsafe(caught.put_nowait, number))
    code = 128 + await caught.get()
    with contextlib.suppress(StockadeError):
        await session.close()
    # The thread that reads stdin cannot be interrupted, and would hold up an ordinary exit.
    os._exit(code)
