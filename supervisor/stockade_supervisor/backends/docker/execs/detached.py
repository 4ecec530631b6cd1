"""The supervisor's side of a keeper: it starts one, and reads and steers it through its folder."""

import asyncio
import contextlib
import json
import os
import socket
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from stockade.errors import StockadeError, Unavailable
from stockade.host.home import short_address
from stockade_egress import trailers
from stockade_supervisor.backends.docker.execs import keeper
from stockade_supervisor.backends.docker.execs.memory_kills import MemoryKills
from stockade_supervisor.backends.ending import Ending
from stockade_supervisor.backends.kept import ring
from stockade_supervisor.backends.kept.output import KeptOutput
from stockade_supervisor.backends.process import START_SECONDS
from stockade_supervisor.backends.shim.shell import read_trailer
from stockade_supervisor.files import make_folder, replace_file
from stockade_supervisor.standalone import standalone

_PROGRAM = standalone(keeper, trailers, ring)
# Outside the virtual environment, which an upgrade may replace.
_PYTHON = (os.path.realpath(sys.executable), "-I", "-S", "-c", "exec(input())", "stockade-keeper")
_SOCKET = "control"


class KeptProcess(KeptOutput):
    """A `Detached`. Its `facts` also hold its `container`, and when it was `born`."""

    def __init__(self, folder: Path, facts: dict[str, Any], memory_kills: MemoryKills) -> None:
        super().__init__(folder, facts)
        self._memory_kills = memory_kills

    async def launch(self, link: int, **order: Any) -> bool:
        """Hand the link to a new keeper, and return whether the command has begun."""
        make_folder(self._folder, 0o700)
        replace_file(self._folder / keeper.ENDING, " " * keeper.ENDING_BYTES)
        pipe = asyncio.subprocess.PIPE
        try:
            with socket.socket(socket.AF_UNIX) as listener, short_address(self._folder / _SOCKET) as address:
                listener.bind(address)
                listener.listen()
                self.store()
                order |= {"link": link, "listener": listener.fileno(), "most": self._facts["most"]}
                parent = await asyncio.create_subprocess_exec(
                    *(*_PYTHON, self.id),
                    stdin=pipe,
                    stdout=pipe,
                    stderr=asyncio.subprocess.DEVNULL,
                    cwd=self._folder,
                    env={key: value for key, value in os.environ.items() if key == "LD_LIBRARY_PATH"},
                    pass_fds=(link, listener.fileno()),
                    start_new_session=True,
                )
        except OSError as error:
            raise Unavailable(
                f"Cannot start the process's keeper: {error}. Check the host's disk and limits."
            ) from error
        assert parent.stdin and parent.stdout
        try:
            parent.stdin.write(f"{_PROGRAM}\n{json.dumps(order)}\n".encode())
            async with asyncio.timeout(START_SECONDS):
                return bool(await parent.stdout.readline())
        except TimeoutError:
            return False
        finally:
            parent.stdin.close()

    async def ended(self) -> tuple[Ending | None, float]:
        with contextlib.suppress(FileNotFoundError, ConnectionError):
            async with self._connected(keeper.WATCH) as (reader, _):
                await reader.read()
        try:
            told = json.loads((self._folder / keeper.ENDING).read_bytes())
        except (OSError, ValueError):
            return None, time.time()
        self.lost_output = told["lost"]
        if not told["trailer"]:
            return None, told["at"]
        report, facts = read_trailer(told["trailer"], began=told["began"]), self._facts
        with contextlib.suppress(StockadeError):
            return await self._memory_kills.ending(facts["container"], report, facts["born"], told["at"]), told["at"]
        return report.ending, told["at"]

    async def write(self, pieces: AsyncIterator[bytes], *, close: bool) -> bool:
        with contextlib.suppress(FileNotFoundError, ConnectionError):
            async with self._connected(keeper.CLOSE if close else keeper.WRITE) as (reader, writer):
                async for piece in pieces:
                    writer.write(piece)
                    await writer.drain()
                writer.write_eof()
                return await reader.read(1) == keeper.TAKEN
        return False

    @contextlib.asynccontextmanager
    async def _connected(self, wish: bytes) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
        with short_address(self._folder / _SOCKET) as address:
            reader, writer = await asyncio.open_unix_connection(address)
        try:
            writer.write(wish)
            yield reader, writer
        finally:
            writer.transport.abort()
