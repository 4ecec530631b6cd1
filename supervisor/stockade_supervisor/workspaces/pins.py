"""Makes sure that a container mounts the files that were checked, and not what their paths named a moment later."""

import os
import stat

from stockade.errors import Unavailable
from stockade.plan import Mount, profile
from stockade.plan.run import Workplace

GIT_FOLDER = "/.stockade/git"
"""Where a run sees a git folder that lies outside its workspace."""


class Moved(Unavailable):
    """A path is no longer the file that was checked. Nothing has run, so the run may look again."""

    def __init__(self) -> None:
        super().__init__("A mounted or protected path changed while the container started. Try again.")


def identity(path: str | int, *, covered: bool = False) -> tuple[int, ...]:
    """A file that a mount covers can be unlinked and linked back, which drops the mount and shows only in the
    file's change time."""
    try:
        found = os.fstat(path) if isinstance(path, int) else os.lstat(path)
    except OSError:
        return ()
    changed = (found.st_ctime_ns,) if covered and not stat.S_ISDIR(found.st_mode) else ()
    return found.st_dev, found.st_ino, *changed


def is_nested(mount: Mount) -> bool:
    """Whether it lies in a folder that another run may be able to write."""
    return mount.target.startswith((f"{profile.WORKSPACE}/", f"{GIT_FOLDER}/"))


def _is(path: str | int, known: tuple[int, ...]) -> bool:
    return identity(path, covered=len(known) > 2) == known


class Pins:
    """Holds a place's files open while a container lives.

    Removing .git on the host unmounts it in a waiting container. Unless the old folder is held, a new .git can
    get its inode number and pass for it, and would be writable.
    """

    def __init__(self, place: Workplace) -> None:
        self._place = place
        self._held: list[int] = []
        self._before = self._stamps()
        try:
            for path, known in place.files:
                self._held.append(os.open(path, os.O_PATH | os.O_NOFOLLOW))
                if not _is(self._held[-1], known):
                    raise Moved
        except (OSError, Moved) as error:
            self.release()
            raise Moved from error

    def confirm(self) -> None:
        """Call when the container has started. Docker follows links as it mounts, so another run could have swapped
        a path in the workspace for a link to the host and back. A rename leaves a new change time."""
        if self._stamps() != self._before or not all(_is(path, known) for path, known in self._place.files):
            raise Moved

    def release(self) -> None:
        while self._held:
            os.close(self._held.pop())

    def _stamps(self) -> list[int]:
        nested = [mount.source for mount in self._place.mounts if is_nested(mount)]
        try:
            return [os.lstat(path).st_ctime_ns for path in nested]
        except OSError as error:
            raise Moved from error
