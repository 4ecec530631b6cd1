"""The format in which a workspace and its changes travel, and the rule for what never comes back.

A bundle is a row of entries. Each is a line of JSON, and then `size` bytes: a file's content, or a link's target.
Helper containers run this module too, so it needs only the standard library.
"""

import json
import os
import posixpath
import threading
from collections.abc import Iterable, Iterator
from typing import IO, Literal, NamedTuple

from stockade.loading.secret_files import is_dotenv

Kind = Literal["file", "link", "folder", "gone", "ignore", "skipped", "error", "end"]
"""`ignore` holds what `gitignore.rules` makes of a folder's .gitignore, as JSON. `skipped` and `error` hold words."""

OWN_PREFIX = ".stockade-"
CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")
"""Nobody can review what is in these, and Python would run some of it."""
PIECE_BYTES = 1 << 20
_LONGEST_LINE = 1 << 16
_seeking = threading.Lock()


class Entry(NamedTuple):
    """The head of one entry. `path` starts at the workspace."""

    path: str
    kind: Kind
    size: int = 0
    mode: int = 0
    modified: float = 0
    old: bool = False
    """It shows the baseline. The next entry is what the agent has made of it."""
    depth: int = 0
    """Of one that is gone: how many of the folders on its path are still there."""

    def line(self) -> bytes:
        return json.dumps(self).encode() + b"\n"


class Stored(NamedTuple):
    """An entry, and where its bytes are."""

    entry: Entry
    file: IO[bytes]
    offset: int

    def pieces(self) -> Iterator[bytes]:
        for start in range(0, self.entry.size, PIECE_BYTES):
            yield _read_at(self.file, min(PIECE_BYTES, self.entry.size - start), self.offset + start)

    def content(self) -> bytes:
        return b"".join(self.pieces())

    def is_in(self, other: IO[bytes]) -> bool:
        """Whether that file has the same bytes."""
        return all(other.read(len(piece)) == piece for piece in self.pieces()) and not other.read(1)


def _read_at(file: IO[bytes], size: int, offset: int) -> bytes:
    if hasattr(os, "pread"):
        return os.pread(file.fileno(), size, offset)
    with _seeking:
        file.seek(offset)
        return file.read(size)


END = Entry("", "end").line()


def with_content(entry: Entry, content: bytes) -> bytes:
    return entry._replace(size=len(content)).line() + content


def read(file: IO[bytes]) -> Iterator[Stored]:
    """Raises ValueError at the end of one that is cut off."""
    offset = 0
    while True:
        file.seek(offset)
        line = file.readline(_LONGEST_LINE)
        if (entry := Entry(*json.loads(line))).kind == "end":
            return
        offset += len(line)
        yield Stored(entry, file, offset)
        offset += max(entry.size, 0)


class Change(NamedTuple):
    """One path. `old` is None if it was added, and `new` is of the kind `gone` if it was deleted."""

    old: Stored | None
    new: Stored

    @property
    def path(self) -> str:
        return self.new.entry.path

    @property
    def kind(self) -> Literal["added", "modified", "deleted"]:
        return "deleted" if self.new.entry.kind == "gone" else "modified" if self.old else "added"


def changes(entries: Iterable[Stored]) -> list[Change]:
    """In order of their paths."""
    found, old = [], None
    for stored in entries:
        if stored.entry.kind in ("file", "link", "gone") and not stored.entry.old:
            found.append(Change(old, stored))
        old = stored if stored.entry.old else None
    return sorted(found, key=lambda change: change.path)


def why_never(path: str) -> str | None:
    """Why no change to this path may reach the host. Some file systems do not tell .git from .GIT."""
    for part in path.casefold().split("/"):
        if part in ("", ".", "..") or "\0" in part:
            return "it leads out of the folder"
        if part == ".git":
            return "it is git's own"
        if is_dotenv(part):
            return "no .env file is ever written"
        if part.startswith(OWN_PREFIX) or part in CACHES:
            return "it is a cache or a draft"
    return None


def why_no_link(path: str, target: str) -> str | None:
    """A `..` after a name could climb out of another link, so it may only come first."""
    parts = [part for part in target.split("/") if part not in ("", ".")]
    place = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
    if ".." in parts[parts.count("..") :] or (place != "." and why_never(place)):
        return "it is a link that leads out of the folder, or to what is never written"
    return None
