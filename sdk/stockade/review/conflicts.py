"""Compares changes with the host's folder as it is now. It changes nothing, and follows no link."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from stockade.errors import Conflict, Refused
from stockade.files import placing
from stockade.files.folder import UNFIT, Folder, is_unfit
from stockade.review.bundle import CACHES, Change, Stored, why_never, why_no_link

_MOST_NAMED = 20


class Survey:
    """`root` is the open folder."""

    def __init__(self, root: Folder, changes: Sequence[Change]) -> None:
        self._root, self._folder, self._changes = root, root.path, changes
        self._paths = {change.path for change in changes}
        self._parents = {str(parent) for change in changes for parent in PurePosixPath(change.path).parents}

    def to_do(self) -> list[tuple[Change, os.stat_result | None]]:
        """Those that the host lacks, each with what is in its place. Raises Conflict if the host has others."""
        found, conflicts = [], []
        for change in self._changes:
            _check(change)
            try:
                there = self._look(change.path)
            except NotADirectoryError:
                conflicts.append(f"{change.path} (a link or a file is on its path)")
                continue
            if self._is_done(change, there):
                continue
            if self._is_as_copied(change, there):
                found.append((change, there))
            else:
                conflicts.append(change.path)
        if conflicts:
            raise changed_meanwhile(self._folder, conflicts)
        return found

    def _look(self, path: str) -> os.stat_result | None:
        *parts, name = path.split("/")
        try:
            with placing.entered(self._root, Path(), parts) as parent:
                return parent.lstat(name)
        except FileNotFoundError:
            return None
        except NotADirectoryError as error:
            # What stands in the way is itself among the changes, and is judged there.
            if error.filename in self._paths:
                return None
            raise

    def _is_done(self, change: Change, there: os.stat_result | None) -> bool:
        if change.kind == "deleted":
            return there is None or (stat.S_ISDIR(there.st_mode) and change.path in self._parents)
        if there is None or not self._holds(change.new, there):
            return False
        return change.new.entry.kind == "link" or mode_for(change, there) == there.st_mode & 0o777

    def _is_as_copied(self, change: Change, there: os.stat_result | None) -> bool:
        if there and (self._holds(change.new, there) or (change.old and self._holds(change.old, there))):
            return True
        return not change.old and (there is None or (stat.S_ISDIR(there.st_mode) and self._empties(change.path)))

    def _holds(self, stored: Stored, there: os.stat_result) -> bool:
        entry = stored.entry
        *parts, name = entry.path.split("/")
        with placing.entered(self._root, self._folder, parts) as parent:
            if entry.kind == "link":
                return stat.S_ISLNK(there.st_mode) and _target(parent, name) == stored.content()
            if entry.kind != "file" or not stat.S_ISREG(there.st_mode) or there.st_size != entry.size:
                return False
            with open(parent.open(name), "rb") as file:
                return stored.is_in(file)

    def _empties(self, path: str) -> bool:
        """Whether the changes delete all that a folder holds, caches aside."""
        for inner, folders, files in os.walk(self._folder / path):
            place = Path(inner).relative_to(self._folder).as_posix()
            links = [name for name in folders if Path(inner, name).is_symlink()]
            folders[:] = [name for name in folders if name not in CACHES]
            if any(f"{place}/{name}" not in self._paths for name in (*files, *links)):
                return False
        return True


def _target(parent: Folder, name: str) -> bytes:
    return os.fsencode(os.readlink(parent.at(name), dir_fd=parent.fd))


def mode_for(change: Change, there: os.stat_result | None) -> int:
    """The host's stays unless the agent has changed it. The agent lets no others write who could not before."""
    new, old = change.new.entry, change.old.entry if change.old else None
    if old and there and stat.S_ISREG(there.st_mode) and (old.kind, old.mode) == (new.kind, new.mode):
        return there.st_mode & 0o777
    return new.mode & (0o755 | (old.mode if old else 0)) & 0o777 | 0o400


def changed_meanwhile(folder: Path, paths: Sequence[str]) -> Conflict:
    more = f", and {len(paths) - _MOST_NAMED} more" if len(paths) > _MOST_NAMED else ""
    return Conflict(
        f"Nothing was applied. These have changed in {folder} too, since they were copied: "
        f"{', '.join(paths[:_MOST_NAMED])}{more}. Take those edits back, or merge `stockade diff` by hand."
    )


def _check(change: Change) -> None:
    """The scanner leaves these out already. This side trusts nothing that has come through a container."""
    reason, new = why_never(change.path) or (UNFIT if is_unfit(change.path) else None), change.new
    if new.entry.kind == "link":
        reason = reason or why_no_link(change.path, os.fsdecode(new.content()))
    if reason or (change.old and change.old.entry.path != change.path):
        raise Refused(f"Nothing was applied. {change.path!r} is refused: {reason or 'it is out of order'}.")
