"""The file operations of one sandbox, as requests to the supervisor."""

import contextlib
import errno
import functools
import itertools
import os
import posixpath
import re
import stat
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from stockade.client.exchange import Exchange
from stockade.client.wire import Frame
from stockade.errors import InvalidInput, Unavailable
from stockade.files import packing
from stockade.files.download import Download
from stockade.files.unpacking import Unpacker, save_file
from stockade.host.home import Home
from stockade.options import PathName, Size
from stockade.running import as_bytes, pieces
from stockade.spec.units import format_size, parse_size

READ_LIMIT = 256 << 20
_LISTING_LIMIT = 32 << 20
# A name can hold any byte but a slash.
_LISTED = re.compile(rb"([0-9a-f]{1,8}) (\d{1,20}) (-?\d{1,20}) \./([^/]+)/\n")
_Kind = Literal["file", "folder", "link", "other"]
_KINDS: dict[int, _Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


class Entry(NamedTuple):
    name: str
    kind: _Kind
    size: int
    modified: int
    """Seconds since 1970."""


class Copied(NamedTuple):
    files: int
    size: int
    skipped: list[str]
    """What was left out, each with its reason: devices, pipes, and links that lead out of the copy."""


class Files:
    def __init__(self, sandbox_path: str, home: Home) -> None:
        self._path, self._home = f"{sandbox_path}/files", home

    def read(self, path: PathName, max_bytes: Size, user: str | int | None = None) -> bytes:
        limit = parse_size(max_bytes)
        if len(data := self.read_range(path, 0, limit + 1, user)) > limit:
            reason = f"Larger than {format_size(limit)}. Raise max_bytes, or use copy_out"
            raise OSError(errno.EFBIG, reason, os.fspath(path))
        return data

    def read_range(self, path: PathName, offset: int, length: int, user: str | int | None = None) -> bytes:
        return self._gather(self._transfer("read", path, offset=offset, length=length, user=user), length, path)

    def entries(self, path: PathName) -> list[Entry]:
        listing = self._gather(self._transfer("list", path), _LISTING_LIMIT, path)
        return sorted(
            Entry(name.decode(errors="replace"), _KINDS.get(int(mode, 16) & 0o170000, "other"), int(size), int(time))
            for mode, size, time, name in _LISTED.findall(listing)
        )

    def write(self, path: PathName, data: bytes | str, mode: int | None, user: str | int | None = None) -> None:
        if not isinstance(data, str | bytes | bytearray | memoryview):
            raise InvalidInput(f"Expected bytes or text, not {type(data).__name__}. `copy_in` takes a path.")
        view = memoryview(as_bytes(data))
        self._upload("write", path, pieces(view), size=view.nbytes, mode=mode, user=user)

    def copy_in(self, source: PathName, destination: PathName) -> Copied:
        source = _written(source)
        found, name = os.stat(source), _name(source)
        if stat.S_ISDIR(found.st_mode):
            packer = packing.Packer(source)
            self._upload("unpack", destination, packer.archive(), name=name)
            return Copied(packer.files, packer.size, packer.skipped)
        if not stat.S_ISREG(found.st_mode):
            raise OSError(errno.EINVAL, "Neither a regular file nor a folder", source)
        with open(source, "rb") as file:
            data = packing.content(file, found.st_size)
            self._upload("write", destination, data, size=found.st_size, mode=found.st_mode & 0o777 | 0o600, name=name)
        return Copied(1, found.st_size, [])

    def copy_out(self, source: PathName, destination: PathName, max_bytes: Size | None) -> Copied:
        source, destination = _written(source), _written(destination)
        limit = None if max_bytes is None else parse_size(max_bytes)
        # The name comes from the caller's own argument, never from the sandbox.
        name, into = _name(source), os.path.isdir(destination) or destination.endswith("/")
        with contextlib.closing(self._transfer("pack", source, mode=0o777)) as stream:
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

    def _upload(self, action: str, path: PathName, data: Iterable[bytes], **details: Any) -> None:
        self._gather(self._transfer(action, path, data, **details), 0, path)

    def _gather(self, stream: Generator[bytes, None, None], limit: int, path: PathName) -> bytes:
        with contextlib.closing(stream):
            download = Download(stream, limit, _written(path))
            return b"".join(iter(functools.partial(download.read, limit + 1), b""))

    def _transfer(
        self, action: str, path: PathName, data: Iterable[bytes] | None = None, **details: Any
    ) -> Generator[bytes, None, None]:
        """Yield what the sandbox sends. The end comes only if the whole transfer succeeded."""
        given = {key: value for key, value in details.items() if value is not None}
        exchange = Exchange(f"{self._path}/{action}", {"path": _written(path), **given}, data, home=self._home)
        with contextlib.closing(iter(exchange)) as frames:
            yield from (piece for kind, piece in frames if kind is Frame.STDOUT)
        if code := exchange.result.get("errno"):
            raise OSError(code, exchange.result["reason"], exchange.result.get("path") or os.fspath(path))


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
