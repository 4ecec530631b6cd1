"""The file operations of one sandbox, as requests to the supervisor."""

import contextlib
import errno
import itertools
import os
import posixpath
import re
import stat
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from stockade.client import routes
from stockade.client.exchange import Exchange
from stockade.client.inputs import Local, as_bytes, in_pieces
from stockade.client.transport import Transport
from stockade.client.wire import Frame
from stockade.errors import InvalidInput, Unavailable
from stockade.files import packing
from stockade.files.download import Download, too_large
from stockade.files.unpacking import Unpacker, save_file
from stockade.options import PathName, Size
from stockade.spec.units import format_size, parse_size

if TYPE_CHECKING:
    from stockade.client.answers import Transferred

READ_LIMIT = 256 << 20
_LISTING_LIMIT = 32 << 20
# A name can hold any byte but a slash.
_LISTED = re.compile(rb"([0-9a-f]{1,8}) (\d{1,20}) (-?\d{1,20}) \./([^/]+)/\n")
_Kind = Literal["file", "folder", "link", "other"]
_KINDS: dict[int, _Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


class Entry(NamedTuple):
    """One thing in a folder of a sandbox. `size` is in bytes, and a link is described, not followed."""

    name: str
    kind: _Kind
    size: int
    modified: int
    """Seconds since 1970."""


class Copied(NamedTuple):
    """What a copy moved: how many files, and how many bytes in all."""

    files: int
    size: int
    skipped: list[str]
    """What was left out, each with its reason: devices, pipes, and links that lead out of the copy."""


class Files:
    def __init__(self, sandbox: str, transport: Transport) -> None:
        self._sandbox, self._transport = sandbox, transport

    async def read(self, path: PathName, max_bytes: Size, user: str | int | None = None) -> bytes:
        limit = parse_size(max_bytes)
        if len(data := await self.read_range(path, 0, limit + 1, user)) > limit:
            reason = f"Larger than {format_size(limit)}. Raise max_bytes, or use copy_out"
            raise OSError(errno.EFBIG, reason, os.fspath(path))
        return data

    async def read_range(self, path: PathName, offset: int, length: int, user: str | int | None = None) -> bytes:
        return await self._transfer("read", path, limit=length, offset=offset, length=length, user=user)

    async def entries(self, path: PathName) -> list[Entry]:
        listing = await self._transfer("list", path, limit=_LISTING_LIMIT)
        return sorted(
            Entry(name.decode(errors="replace"), _KINDS.get(int(mode, 16) & 0o170000, "other"), int(size), int(time))
            for mode, size, time, name in _LISTED.findall(listing)
        )

    async def write(self, path: PathName, data: bytes | str, mode: int | None, user: str | int | None = None) -> None:
        if not isinstance(data, str | bytes | bytearray | memoryview):
            raise InvalidInput(f"Expected bytes or text, not {type(data).__name__}. `copy_in` takes a path.")
        view = memoryview(as_bytes(data))
        await self._transfer("write", path, in_pieces(view), size=view.nbytes, mode=mode, user=user)

    async def copy_in(self, source: PathName, destination: PathName) -> Copied:
        source = _written(source)
        found, name = await self._transport.offload("read", lambda: os.stat(source)), _name(source.replace(os.sep, "/"))
        if stat.S_ISDIR(found.st_mode):
            packer = packing.Packer(source)
            await self._transfer("unpack", destination, Local(packer.archive(), on_disk=True), name=name)
            return Copied(packer.files, packer.size, packer.skipped)
        if not stat.S_ISREG(found.st_mode):
            raise OSError(errno.EINVAL, "Neither a regular file nor a folder", source)
        with open(source, "rb") as file:
            data, mode = Local(packing.content(file, found.st_size), on_disk=True), found.st_mode & 0o777 | 0o600
            await self._transfer("write", destination, data, size=found.st_size, mode=mode, name=name)
        return Copied(1, found.st_size, [])

    async def copy_out(self, source: PathName, destination: PathName, max_bytes: Size | None) -> Copied:
        """`tarfile` pulls what it reads, so all of this is blocking work."""
        source, destination = _written(source), _written(destination)
        limit = None if max_bytes is None else parse_size(max_bytes)
        exchange = routes.transfer(self._sandbox, "pack", {"path": source, "mode": 0o777}).over(self._transport)
        return await self._transport.offload(
            "copy out",
            lambda: _save(_received(exchange, source), source, destination, limit),
            stop=lambda: exchange.cancel(self._transport),
        )

    async def _transfer(
        self, action: routes.FileAction, path: PathName, data: Local | None = None, *, limit: int = 0, **details: Any
    ) -> bytes:
        """Return what the sandbox sends, which may be up to `limit` bytes."""
        path, pieces, size = _written(path), [], 0
        given = {key: value for key, value in details.items() if value is not None}
        exchange = routes.transfer(self._sandbox, action, {"path": path, **given}, data)
        async with exchange.over(self._transport):
            async for kind, piece in exchange:
                if kind is Frame.STDOUT:
                    pieces.append(piece)
                    if (size := size + len(piece)) > limit:
                        raise too_large(limit, path)
        _check(exchange.result, path)
        return b"".join(pieces)


def _check(result: "Transferred", path: str) -> None:
    if code := result.get("errno"):
        raise OSError(code, result["reason"], result.get("path") or path)


def _received(exchange: "Exchange[Transferred]", path: str) -> Generator[bytes, None, None]:
    """Yield what the sandbox sends. The end comes only if the whole transfer succeeded."""
    with contextlib.closing(iter(exchange)) as frames:
        yield from (piece for kind, piece in frames if kind is Frame.STDOUT)
    _check(exchange.result, path)


def _save(stream: Generator[bytes, None, None], source: str, destination: str, limit: int | None) -> Copied:
    # The name comes from the caller's own argument, never from the sandbox.
    name, into = _name(source), os.path.isdir(destination) or destination.endswith(("/", os.sep))
    with contextlib.closing(stream):
        kind, mode, rest = _opening(stream)
        download = Download(itertools.chain([rest], stream), limit, source)
        if into and name:
            folder = Path(destination)
        elif kind == b"d" and into:
            folder, name = Path(destination), "."
        else:
            folder, name = Path(destination).parent, Path(destination).name
        folder.mkdir(parents=True, exist_ok=True)
        if kind != b"d":
            return Copied(1, save_file(download, folder, name, mode), [])
        unpacker = Unpacker(download)
        unpacker.unpack(folder, name)
        return Copied(unpacker.files, unpacker.size, unpacker.skipped)


def _opening(stream: Iterator[bytes]) -> tuple[bytes, int, bytes]:
    """The letter that says what a sandbox sends, a file's mode, and what has come after them."""
    first = b""
    while len(first) < (5 if first.startswith(b"m") else 1) and (piece := next(stream, None)) is not None:
        first += piece
    if not (found := re.match(rb"[dfx]|m([0-7]{4})", first)):
        raise Unavailable("The sandbox sent neither a file nor a folder.")
    # An older supervisor only says whether a file is executable.
    mode = int(found[1], 8) if found[1] else 0o755 if found[0] == b"x" else 0o644
    return first[:1], mode, first[found.end() :]


def _written(path: object) -> str:
    if not (isinstance(path, str | os.PathLike) and (written := os.fsdecode(path))) or "\0" in written:
        raise InvalidInput(f"{path!r:.60} is not a path.")
    return written


def _name(path: str) -> str:
    """What a copy into a folder is called. Empty for `.`, `..` and `/`, whose contents are copied."""
    name = posixpath.basename(path.rstrip("/"))
    return "" if name in (".", "..") else name
