"""Writes changes into the host's folder: all of them, or none.

It runs as a process of its own, with the folder and the bundle's descriptor as arguments, so that killing its caller
cannot cut it off. Windows has no such process. New files are made in a draft folder first. Then each takes its place by
a rename, and what it replaces moves into the draft. So a draft that a power cut has left is enough to put all back.
"""

import contextlib
import json
import os
import select
import shutil
import signal
import sqlite3
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from stockade import errors
from stockade.files import placing
from stockade.files.folder import CAN_OPEN_FOLDERS, Folder, opened
from stockade.review import bundle
from stockade.review.conflicts import Survey, changed_meanwhile, mode_for

try:
    import fcntl
except ImportError:
    HAS_OWN_PROCESS = False
else:
    HAS_OWN_PROCESS = CAN_OPEN_FOLDERS and hasattr(os, "pread")

DRAFT = f"{bundle.OWN_PREFIX}apply"
_PLAN = "plan.json"
_LOCK_SECONDS = 600


class Move(NamedTuple):
    """One step. In the draft, its new file is `new.NUMBER`, and what it has replaced is `old.NUMBER`."""

    number: int
    path: str
    new: list[int] | None
    """The `_identity` of the new file, unless it only deletes."""
    made: int
    """How many of the folders above it are not there yet."""


class Applier:
    """`root` is the open folder. Whoever uses this holds its lock."""

    def __init__(self, root: Folder, caller_left: Callable[[], object] = lambda: False) -> None:
        self._root, self._folder, self._caller_left = root, root.path, caller_left

    def apply(self, changes: Sequence[bundle.Change]) -> None:
        self.put_back()
        to_do = Survey(self._root, changes).to_do()
        # Deletions make room first.
        to_do.sort(key=lambda pair: pair[0].kind != "deleted")
        try:
            with placing.entered(self._root, self._folder, [DRAFT], 0o700) as draft:
                moves = [self._prepare(draft, number, *pair) for number, pair in enumerate(to_do)]
                with open(draft.create(_PLAN), "w") as plan:
                    json.dump(moves, plan)
                if self._caller_left():
                    raise errors.Unavailable("The caller has left.")
                for move, (_, there) in zip(moves, to_do, strict=True):
                    self._move(draft, move, there)
                draft.unlink(_PLAN)
        finally:
            self.put_back()
        for change in changes:
            if change.kind == "deleted":
                self._remove_folders(change.path, change.new.entry.depth)

    def put_back(self) -> None:
        """Undo whatever a draft with a plan shows to have been done, and delete the draft."""
        if not os.path.lexists(self._folder / DRAFT):
            return
        with placing.entered(self._root, self._folder, [DRAFT]) as draft:
            moves = []
            with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
                moves = [Move(*each) for each in json.loads((self._folder / DRAFT / _PLAN).read_bytes())]
            for move in reversed(moves):
                if not bundle.why_never(move.path):
                    self._undo(draft, move)
        shutil.rmtree(self._root.at(DRAFT), dir_fd=self._root.fd)

    def _prepare(self, draft: Folder, number: int, change: bundle.Change, there: os.stat_result | None) -> Move:
        if change.kind == "deleted":
            return Move(number, change.path, None, 0)
        name = f"new.{number}"
        if change.new.entry.kind == "link":
            draft.symlink(os.fsdecode(change.new.content()), name)
        else:
            with open(draft.create(name), "wb") as file:
                file.writelines(change.new.pieces())
                os.chmod(file.fileno() if draft.fd else draft.at(name), mode_for(change, there))
        _give(name, draft, there or self._root.lstat("."))
        above = (self._folder / parent for parent in PurePosixPath(change.path).parents[:-1])
        made = sum(parent.is_symlink() or not parent.is_dir() for parent in above)
        return Move(number, change.path, _identity(draft.lstat(name)), made)

    def _move(self, draft: Folder, move: Move, there: os.stat_result | None) -> None:
        with self._place(move.path, make=bool(move.new)) as (parent, name):
            now = None
            with contextlib.suppress(FileNotFoundError):
                parent.move(name, draft, f"old.{move.number}")
                now = draft.lstat(f"old.{move.number}")
            if (now and _identity(now)) != (there and _identity(there)):
                raise changed_meanwhile(self._folder, [move.path])
            if move.new:
                draft.move(f"new.{move.number}", parent, name)
        if move.made and hasattr(os, "geteuid") and not os.geteuid():
            for folder in PurePosixPath(move.path).parents[: move.made]:
                with self._place(str(folder)) as (parent, name):
                    _give(name, parent, self._root.lstat("."))

    def _undo(self, draft: Folder, move: Move) -> None:
        """What somebody has edited since stays."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self._place(move.path) as (parent, name):
            if _identity(parent.lstat(name)) == move.new:
                parent.unlink(name)
        self._remove_folders(move.path, move.path.count("/") - move.made)
        if draft.has(f"old.{move.number:d}"):
            with self._place(move.path, make=True) as (parent, name):
                if not parent.has(name):
                    draft.move(f"old.{move.number:d}", parent, name)

    def _remove_folders(self, path: str, depth: int) -> None:
        """The empty ones above a path, but for the first `depth`."""
        for folder in PurePosixPath(path).parents[: max(path.count("/") - depth, 0)]:
            with contextlib.suppress(OSError), self._place(str(folder)) as (parent, name):
                os.rmdir(parent.at(name), dir_fd=parent.fd)

    @contextlib.contextmanager
    def _place(self, path: str, *, make: bool = False) -> Iterator[tuple[Folder, str]]:
        *parts, name = path.split("/")
        try:
            with placing.entered(self._root, self._folder, parts, 0o755 if make else None) as parent:
                yield parent, name
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None


def _identity(found: os.stat_result) -> list[int]:
    """A folder's time moves as the files in it are deleted."""
    return [found.st_ino] if stat.S_ISDIR(found.st_mode) else [found.st_ino, found.st_size, found.st_mtime_ns]


def _give(name: str, parent: Folder, like: os.stat_result) -> None:
    """Root must not take over a user's files."""
    if hasattr(os, "chown"):
        with contextlib.suppress(PermissionError):
            os.chown(parent.at(name), like.st_uid, like.st_gid, dir_fd=parent.fd, follow_symlinks=False)


@contextlib.contextmanager
def _turn(folder: Path) -> Iterator[None]:
    """One at a time in a folder. Either lock goes with its process."""
    with contextlib.ExitStack() as held:
        if HAS_OWN_PROCESS:
            held.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        else:
            file = Path(tempfile.gettempdir(), "stockade-apply.lock")
            held.enter_context(contextlib.closing(sqlite3.connect(file, _LOCK_SECONDS))).execute("BEGIN EXCLUSIVE")
        yield


def apply(folder: Path, changes: Sequence[bundle.Change], caller_left: Callable[[], object] = lambda: False) -> None:
    """Raises a StockadeError that says what has become of the folder."""
    try:
        with opened(folder) as root, _turn(folder):
            Applier(root, caller_left).apply(changes)
    except sqlite3.Error as error:
        raise errors.Unavailable(f"Another `apply` is under way ({error}). Nothing was applied.") from error
    except OSError as error:
        state = "Run it again to put right what was begun" if (folder / DRAFT).exists() else "Nothing was applied"
        where = error.filename if isinstance(error.filename, str) and not error.filename.startswith("new.") else folder
        raise errors.Unavailable(f"Cannot write {where}: {error.strerror}. {state}.") from error


if __name__ == "__main__":
    for _number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(_number, signal.SIG_IGN)
    try:
        with open(int(sys.argv[2]), "rb") as _file:
            _changes = bundle.changes(bundle.read(_file))
            apply(Path(sys.argv[1]), _changes, lambda: select.select([sys.stdin], [], [], 0)[0])
    except errors.StockadeError as _error:
        print(json.dumps(errors.to_wire(_error)))
        sys.exit(1)
