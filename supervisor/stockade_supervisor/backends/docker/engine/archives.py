"""Reads and writes a container's files through Docker, so that none of them runs. The container need not be started."""

import asyncio
import base64
import contextlib
import json
import tarfile
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import aiohttp

from stockade_supervisor.backends.docker.engine.transport import CALL_SECONDS, EngineRefused, Transport

_PAGE = 4096
_GO_FOLDER_BIT, _GO_LINK_BIT = 1 << 31, 1 << 27
_NO_FILES = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)


class Found(NamedTuple):
    """A path that exists in a container."""

    path: str
    """With links followed."""
    is_folder: bool


class Archives:
    """Reads and writes a container's files, whether it runs or not."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def find(self, ref: str, path: str) -> Found | None:
        with contextlib.suppress(EngineRefused):
            facts = await self._stat(ref, path)
            # Docker follows a link to its end.
            if target := facts.get("linkTarget"):
                path, facts = target, await self._stat(ref, target)
            return Found(path, bool(facts["mode"] & _GO_FOLDER_BIT))
        return None

    async def link(self, ref: str, path: str) -> str | None:
        """A link's own text, or None if this is no link. Empty where Docker cannot say, as for links in a circle."""
        try:
            if not (facts := await self._stat(ref, path))["mode"] & _GO_LINK_BIT:
                return None
            async with self._open("GET", ref, path) as reply:
                async for entry in _entries(reply.content):
                    # An archive's plain header holds only so much, and only ASCII.
                    return entry.linkname if len(entry.linkname) == facts["size"] else ""
        except EngineRefused as error:
            if error.status == 404:
                return None
        return ""

    async def read(self, ref: str, path: str, most: int) -> bytes:
        """The start of a file, or nothing if it is none."""
        if (found := await self.find(ref, path)) and not found.is_folder:
            async with self._open("GET", ref, found.path) as reply:
                async for entry in _entries(reply.content):
                    return await reply.content.readexactly(min(entry.size, most))
        return b""

    async def size(self, ref: str, path: str, most: int) -> int:
        """The memory that a copy of a folder's content would take. Counting stops once it is above `most`."""
        if not ((found := await self.find(ref, path)) and found.is_folder):
            return 0
        # The first entry is the folder itself.
        total = -_PAGE
        async with self._open("GET", ref, found.path) as reply:
            async for entry in _entries(reply.content):
                if (total := total + (entry.size // _PAGE + 1) * _PAGE) > most:
                    break
                await _skip(reply.content, entry)
        return max(total, 0)

    @contextlib.asynccontextmanager
    async def packed(self, ref: str, path: str) -> AsyncIterator[AsyncIterator[bytes]]:
        """A folder as a tar archive, with its owners and modes, however long that takes."""
        async with self._transport.open("GET", f"/containers/{ref}/archive", query={"path": path}, seconds=None) as got:
            yield got.content.iter_any()

    @contextlib.asynccontextmanager
    async def exported(self, ref: str) -> AsyncIterator[AsyncIterator[bytes]]:
        """Like `packed`, for all of its own files."""
        async with self._transport.open("GET", f"/containers/{ref}/export", query=None, seconds=None) as got:
            yield got.content.iter_any()

    async def unpack(self, ref: str, path: str, archive: AsyncIterator[bytes]) -> None:
        content: dict[str, Any] = {"data": archive, "headers": {"Content-Type": "application/x-tar"}}
        target = f"/containers/{ref}/archive"
        async with self._transport.open("PUT", target, query={"path": path}, seconds=None, **content):
            pass

    async def _stat(self, ref: str, path: str) -> Any:
        async with self._open("HEAD", ref, path) as reply:
            return json.loads(base64.b64decode(reply.headers["X-Docker-Container-Path-Stat"]))

    def _open(self, method: str, ref: str, path: str) -> contextlib.AbstractAsyncContextManager[aiohttp.ClientResponse]:
        return self._transport.open(
            method, f"/containers/{ref}/archive", query={"path": path}, seconds=5 * CALL_SECONDS
        )


async def _entries(stream: aiohttp.StreamReader) -> AsyncIterator[tarfile.TarInfo]:
    """The caller reads or skips each entry's data. tarfile itself cannot wait for a stream."""
    with contextlib.suppress(tarfile.HeaderError, asyncio.IncompleteReadError):
        while True:
            entry = tarfile.TarInfo.frombuf(await stream.readexactly(tarfile.BLOCKSIZE), "utf-8", "replace")
            if entry.type in _NO_FILES:
                await _skip(stream, entry)
            else:
                yield entry


async def _skip(stream: aiohttp.StreamReader, entry: tarfile.TarInfo) -> None:
    left = -(-entry.size // tarfile.BLOCKSIZE) * tarfile.BLOCKSIZE
    while left and (data := await stream.read(min(left, 1 << 20))):
        left -= len(data)
