"""Compares /workspace with /baseline, and prints the changes as a bundle. It runs in a helper container.

Its argument is an order: the `token` of its trailer, the `most` bytes of new content, and whether to include what is
`ignored`.
"""

import json
import os
import re
import stat
import sys
from collections.abc import Iterator
from typing import Any

from stockade.review.bundle import CACHES, END, PIECE_BYTES, Entry, Stored, read, why_never, why_no_link, with_content

MOST_CHANGES = 100_000
_MOST_NOTES = 1000
_LONGEST_PATH = 3000


class TooMuch(Exception):
    """The changes pass a limit."""


class Scanner:
    """What is left in `_known` after the walk is what the agent has deleted."""

    def __init__(self, baseline: str, order: dict[str, Any]) -> None:
        self._known: dict[str, Stored] = {}
        self._rules: dict[str, list[tuple[re.Pattern[str], bool, bool]]] = {}
        self._folders, self._passed_over = {""}, set[str]()
        self._room, self._changes, self._notes = order["most"], 0, 0
        for name in sorted(os.listdir(baseline), key=int):
            for stored in read(open(os.path.join(baseline, name), "rb")):  # noqa: SIM115
                entry = stored.entry
                if entry.kind == "ignore" and not order["ignored"]:
                    self._rules[entry.path] = [(re.compile(a), b, c) for a, b, c in json.loads(stored.content())]
                elif entry.kind == "gone":
                    self._known.pop(entry.path, None)
                elif entry.kind in ("file", "link") and not (entry.old or why_never(entry.path)):
                    self._known[entry.path] = stored

    def changes(self) -> Iterator[bytes]:
        waiting = [""]
        while waiting:
            folder = waiting.pop()
            for name in sorted(os.listdir(folder or ".")):
                path = f"{folder}/{name}" if folder else name
                found = os.lstat(path)
                if reason := self._why_not(path, found):
                    self._passed_over.add(path)
                    yield from self._note(path, reason) if name not in (".git", *CACHES) else ()
                elif stat.S_ISDIR(found.st_mode):
                    self._folders.add(path)
                    waiting.append(path)
                else:
                    yield from self._compare(path, found)
        for path, old in self._known.items():
            yield from self._deleted(path, old)

    def _why_not(self, path: str, found: os.stat_result) -> str | None:
        if reason := why_never(path):
            return reason
        if len(os.fsencode(path)) > _LONGEST_PATH:
            return "its path is too long"
        if self._is_ignored(path, stat.S_ISDIR(found.st_mode)):
            return "it is in .gitignore"
        is_usual = stat.S_IFMT(found.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
        return None if is_usual else "it is no file, folder or link"

    def _is_ignored(self, path: str, is_folder: bool) -> bool:
        """The nearest .gitignore's last rule that matches decides."""
        parts = path.split("/")
        for depth in reversed(range(len(parts))):
            for pattern, ignores, folders_only in reversed(self._rules.get("/".join(parts[:depth]), ())):
                if (is_folder or not folders_only) and pattern.match("/".join(parts[depth:])):
                    return ignores
        return False

    def _compare(self, path: str, found: os.stat_result) -> Iterator[bytes]:
        old = self._known.pop(path, None)
        if stat.S_ISLNK(found.st_mode):
            target = os.readlink(os.fsencode(path))
            if old and old.entry.kind == "link" and old.content() == target:
                return
            if reason := why_no_link(path, os.fsdecode(target)):
                yield from self._note(path, reason)
                return
            yield from self._opening(path, old, len(target))
            yield with_content(Entry(path, "link"), target)
            return
        new = Entry(path, "file", found.st_size, found.st_mode & 0o777)
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            if old and old.entry[:4] == new[:4] and old.is_in(file):
                return
            yield from self._opening(path, old, new.size)
            yield new.line()
            for start in range(0, new.size, PIECE_BYTES):
                size = min(PIECE_BYTES, new.size - start)
                yield os.pread(file.fileno(), size, start).ljust(size, b"\0")
            if os.fstat(file.fileno()).st_ctime_ns != found.st_ctime_ns:
                raise OSError(0, "", path)

    def _deleted(self, path: str, old: Stored) -> Iterator[bytes]:
        parts = path.split("/")
        above = ["/".join(parts[:depth]) for depth in range(1, len(parts))]
        unseen = path in self._passed_over or not self._passed_over.isdisjoint(above)
        if not (unseen or self._is_ignored(path, False) or any(self._is_ignored(each, True) for each in above)):
            yield from self._opening(path, old, 0)
            yield Entry(path, "gone", depth=len(self._folders.intersection(above))).line()

    def _opening(self, path: str, old: Stored | None, size: int) -> Iterator[bytes]:
        self._room, self._changes = self._room - size, self._changes + 1
        if self._room < 0:
            raise TooMuch(f"With {path}, the changes pass their limit. Delete what is not wanted, or raise max_bytes.")
        if self._changes > MOST_CHANGES:
            raise TooMuch(f"More than {MOST_CHANGES:,} files have changed, such as {path}. Delete what is not wanted.")
        if old:
            yield old.entry._replace(old=True, modified=0).line()
            yield from old.pieces()

    def _note(self, path: str, reason: str) -> Iterator[bytes]:
        self._notes += 1
        if self._notes <= _MOST_NOTES:
            yield with_content(Entry(path[:300], "skipped"), reason.encode())


def bundle(baseline: str, order: dict[str, Any]) -> Iterator[bytes]:
    """Of the current folder."""
    problem = None
    try:
        yield from Scanner(baseline, order).changes()
    except TooMuch as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error.filename} changed while it was read. Try again, or pause the sandbox first."
    if problem:
        yield with_content(Entry("", "error"), problem.encode(errors="replace"))
    yield END


if __name__ == "__main__":
    _order = json.loads(sys.argv[1])
    os.chdir("/workspace")
    sys.stdout.buffer.writelines(bundle("/baseline", _order))
    # Soon after an exit, Docker drops what a slow reader has left in the pipe.
    print(f"\x01{_order['token']} ", flush=True)
    sys.stdin.read()
