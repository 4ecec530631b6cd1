"""Writes changes into the host's folder: all of them, or none.

It runs as a process of its own, with the folder and the bundle's descriptor as arguments, so that killing its caller
cannot cut it off. New files are made in a draft folder first. Then each takes its place by a rename, and what it
replaces moves into the draft. So a draft that a power cut has left is enough to put everything back.
"""

import contextlib
import fcntl
import json
import os
import select
import shutil
import signal
import stat
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from stockade import errors
from stockade.files import placing
from stockade.review import bundle
from stockade.review.conflicts import Survey, changed_meanwhile, mode_for

DRAFT = f"{bundle.OWN_PREFIX}apply"
_PLAN = "plan.json"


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

    def __init__(self, root: int, folder: Path) -> None:
        self._root, self._folder = root, folder

    def apply(self, changes: Sequence[bundle.Change]) -> None:
        self.put_back()
        to_do = Survey(self._root, self._folder, changes).to_do()
        # Deletions make room first.
        to_do.sort(key=lambda pair: pair[0].kind != "deleted")
        try:
            with placing.entered(self._root, self._folder, [DRAFT], 0o700) as draft:
                moves = [self._prepare(draft, number, *pair) for number, pair in enumerate(to_do)]
                with open(os.open(_PLAN, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=draft), "w") as plan:
                    json.dump(moves, plan)
                if select.select([sys.stdin], [], [], 0)[0]:
                    raise errors.Unavailable("The caller has left.")
                for move, (_, there) in zip(moves, to_do, strict=True):
                    self._move(draft, move, there)
                os.unlink(_PLAN, dir_fd=draft)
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
        shutil.rmtree(DRAFT, dir_fd=self._root)

    def _prepare(self, draft: int, number: int, change: bundle.Change, there: os.stat_result | None) -> Move:
        if change.kind == "deleted":
            return Move(number, change.path, None, 0)
        name = f"new.{number}"
        if change.new.entry.kind == "link":
            os.symlink(change.new.content(), name, dir_fd=draft)
        else:
            with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=draft), "wb") as file:
                file.writelines(change.new.pieces())
                os.fchmod(file.fileno(), mode_for(change, there))
        _give(name, draft, there or os.fstat(self._root))
        above = (self._folder / parent for parent in Path(change.path).parents[:-1])
        made = sum(parent.is_symlink() or not parent.is_dir() for parent in above)
        return Move(number, change.path, _identity(os.lstat(name, dir_fd=draft)), made)

    def _move(self, draft: int, move: Move, there: os.stat_result | None) -> None:
        with self._place(move.path, make=bool(move.new)) as (parent, name):
            now = None
            with contextlib.suppress(FileNotFoundError):
                os.rename(name, f"old.{move.number}", src_dir_fd=parent, dst_dir_fd=draft)
                now = os.lstat(f"old.{move.number}", dir_fd=draft)
            if (now and _identity(now)) != (there and _identity(there)):
                raise changed_meanwhile(self._folder, [move.path])
            if move.new:
                os.rename(f"new.{move.number}", name, src_dir_fd=draft, dst_dir_fd=parent)
        if move.made and not os.geteuid():
            for folder in Path(move.path).parents[: move.made]:
                with self._place(str(folder)) as (parent, name):
                    _give(name, parent, os.fstat(self._root))

    def _undo(self, draft: int, move: Move) -> None:
        """What somebody has edited since stays."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self._place(move.path) as (parent, name):
            if _identity(os.lstat(name, dir_fd=parent)) == move.new:
                os.unlink(name, dir_fd=parent)
        self._remove_folders(move.path, move.path.count("/") - move.made)
        if _exists(f"old.{move.number:d}", draft):
            with self._place(move.path, make=True) as (parent, name):
                if not _exists(name, parent):
                    os.rename(f"old.{move.number:d}", name, src_dir_fd=draft, dst_dir_fd=parent)

    def _remove_folders(self, path: str, depth: int) -> None:
        """The empty ones above a path, but for the first `depth`."""
        for folder in Path(path).parents[: max(path.count("/") - depth, 0)]:
            with contextlib.suppress(OSError), self._place(str(folder)) as (parent, name):
                os.rmdir(name, dir_fd=parent)

    @contextlib.contextmanager
    def _place(self, path: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
        *parts, name = path.split("/")
        try:
            with placing.entered(self._root, self._folder, parts, 0o755 if make else None) as parent:
                yield parent, name
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None


def _identity(found: os.stat_result) -> list[int]:
    """A folder's time moves as the files in it are deleted."""
    return [found.st_ino] if stat.S_ISDIR(found.st_mode) else [found.st_ino, found.st_size, found.st_mtime_ns]


def _exists(name: str, parent: int) -> bool:
    return os.access(name, os.F_OK, dir_fd=parent, follow_symlinks=False)


def _give(name: str, parent: int, like: os.stat_result) -> None:
    """Root must not take over a user's files."""
    with contextlib.suppress(PermissionError):
        os.chown(name, like.st_uid, like.st_gid, dir_fd=parent, follow_symlinks=False)


def apply(folder: Path, descriptor: int) -> None:
    """Raises a StockadeError that says what has become of the folder."""
    try:
        root = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        fcntl.flock(root, fcntl.LOCK_EX)
        with open(descriptor, "rb") as file:
            Applier(root, folder).apply(bundle.changes(bundle.read(file)))
    except OSError as error:
        state = "Run it again to put right what was begun" if (folder / DRAFT).exists() else "Nothing was applied"
        where = error.filename if isinstance(error.filename, str) and not error.filename.startswith("new.") else folder
        raise errors.Unavailable(f"Cannot write {where}: {error.strerror}. {state}.") from error


if __name__ == "__main__":
    for _number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(_number, signal.SIG_IGN)
    try:
        apply(Path(sys.argv[1]), int(sys.argv[2]))
    except errors.StockadeError as _error:
        print(json.dumps(errors.to_wire(_error)))
        sys.exit(1)
