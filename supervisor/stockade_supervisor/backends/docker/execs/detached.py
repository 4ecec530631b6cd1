"""The supervisor's side of a keeper: it starts one, and reads and steers it through its folder."""

import asyncio
import contextlib
import json
import os
import shutil
import socket
import sys
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path
from typing import Any

from stockade.client.wire import Frame
from stockade.errors import StockadeError, Unavailable
from stockade.host.home import short_address
from stockade_supervisor.backends.docker.execs import keeper
from stockade_supervisor.backends.docker.execs.memory_kills import MemoryKills
from stockade_supervisor.backends.ending import Ending
from stockade_supervisor.backends.process import START_SECONDS
from stockade_supervisor.backends.shim import trailers
from stockade_supervisor.backends.shim.shell import read_trailer
from stockade_supervisor.files import make_folder, replace_file
from stockade_supervisor.standalone import standalone

_PROGRAM = standalone(keeper, trailers)
# Outside the virtual environment, which an upgrade may replace.
_PYTHON = (os.path.realpath(sys.executable), "-I", "-S", "-c", "exec(input())", "stockade-keeper")
_SOCKET, _FACTS = "control", "facts.json"
_PIECE_BYTES = 1 << 16


class KeptProcess:
    """A `Detached`. `facts` holds its `notes`, its `container`, when it was `born`, and the `most` that it keeps."""

    def __init__(self, folder: Path, facts: dict[str, Any], memory_kills: MemoryKills) -> None:
        self.id, self.lost_output = folder.name, False
        self.notes: Mapping[str, Any] = facts["notes"]
        self._folder, self._facts, self._memory_kills = folder, facts, memory_kills

    @classmethod
    def all_in(cls, parent: Path, memory_kills: MemoryKills) -> Iterator["KeptProcess"]:
        for file in parent.glob(f"*/{_FACTS}"):
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                yield cls(file.parent, json.loads(file.read_bytes()), memory_kills)

    async def launch(self, link: int, **order: Any) -> bool:
        """Hand the link to a new keeper, and return whether the command has begun."""
        make_folder(self._folder, 0o700)
        replace_file(self._folder / keeper.ENDING, " " * keeper.ENDING_BYTES)
        pipe = asyncio.subprocess.PIPE
        try:
            with socket.socket(socket.AF_UNIX) as listener, short_address(self._folder / _SOCKET) as address:
                listener.bind(address)
                listener.listen()
                replace_file(self._folder / _FACTS, json.dumps(self._facts))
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

    @property
    def size(self) -> int:
        return sum(size for stream in (Frame.STDOUT, Frame.STDERR) for _, size in self._parts(stream))

    def length(self, stream: Frame) -> int:
        return max(map(sum, self._parts(stream)), default=0)

    def remember(self, **notes: Any) -> None:
        self.notes = self._facts["notes"] = {**self.notes, **notes}
        with contextlib.suppress(Unavailable):
            replace_file(self._folder / _FACTS, json.dumps(self._facts))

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

    def read(self, stream: Frame, offset: int) -> tuple[int, bytes]:
        while parts := self._parts(stream):
            offset = max(offset, sum(parts[-1]) - self._facts["most"])
            if (start := next((start for start, size in parts if start + size > max(offset, start)), None)) is None:
                break
            offset = max(offset, start)
            # The keeper may have dropped it since the listing.
            with contextlib.suppress(FileNotFoundError), open(self._part(stream, start), "rb", buffering=0) as file:
                return offset, os.pread(file.fileno(), _PIECE_BYTES, offset - start)
        return offset, b""

    async def write(self, pieces: AsyncIterator[bytes], *, close: bool) -> bool:
        with contextlib.suppress(FileNotFoundError, ConnectionError):
            async with self._connected(keeper.CLOSE if close else keeper.WRITE) as (reader, writer):
                async for piece in pieces:
                    writer.write(piece)
                    await writer.drain()
                writer.write_eof()
                return await reader.read(1) == keeper.TAKEN
        return False

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _part(self, stream: Frame, start: int | str) -> Path:
        return self._folder / f"{stream.name.lower()}.{start}"

    def _parts(self, stream: Frame) -> list[tuple[int, int]]:
        """The offset and the size of each file, in order."""
        parts = []
        with contextlib.suppress(FileNotFoundError):
            for file in self._folder.glob(self._part(stream, "*").name):
                with contextlib.suppress(FileNotFoundError):
                    parts.append((int(file.suffix[1:]), file.stat().st_size))
        return sorted(parts)

    @contextlib.asynccontextmanager
    async def _connected(self, wish: bytes) -> AsyncIterator[tuple[asyncio.StreamReader, asyncio.StreamWriter]]:
        with short_address(self._folder / _SOCKET) as address:
            reader, writer = await asyncio.open_unix_connection(address)
        try:
            writer.write(wish)
            yield reader, writer
        finally:
            writer.transport.abort()
