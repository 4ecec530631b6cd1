"""An open folder of this host, and the calls on the names in it. None of them follows a link.

Windows cannot open a folder, so there it is known by its path, and a name must mean there what it means on Linux.
"""

import contextlib
import errno
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

CAN_OPEN_FOLDERS = hasattr(os, "O_DIRECTORY") and hasattr(os, "O_NOFOLLOW") and os.open in os.supports_dir_fd
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | getattr(os, "O_DIRECTORY", 0)
_PLAIN_FILE = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
# Separators and streams; an end that Windows drops; devices; and short names, such as GIT~1 for .git.
_ANOTHER_ON_WINDOWS = re.compile(
    r'[\\:*?"<>|\x00-\x1f]|[. ]$|^(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[0-9¹²³]) *(\.|$)|^[^.]{1,6}~[0-9]+(\.|$)',
    re.IGNORECASE,
)
_JUNCTION = 0xA0000003
UNFIT = "Windows would take its name for another"


def is_unfit(path: str) -> bool:
    """Whether a path from a sandbox cannot be written here as it is."""
    parts = (part for part in path.split("/") if part not in (".", ".."))
    return not CAN_OPEN_FOLDERS and any(map(_ANOTHER_ON_WINDOWS.search, parts))


def is_folder(found: os.stat_result) -> bool:
    """Of what `lstat` says. A junction of Windows is a link that passes for a folder."""
    return stat.S_ISDIR(found.st_mode) and getattr(found, "st_reparse_tag", 0) != _JUNCTION


def open_plain(path: str, flags: int, mode: int = 0o600, dir_fd: int | None = None) -> int:
    """An opener for `open`. What was a file when it was listed may since have been swapped for a link or a pipe."""
    return os.open(path, flags | _PLAIN_FILE, mode, dir_fd=dir_fd)


class Folder(NamedTuple):
    """`fd` is None where folders cannot be opened."""

    path: Path
    fd: int | None

    def at(self, name: str) -> str:
        """What to pass to a call, beside `dir_fd=fd`."""
        return str(self.path / name) if self.fd is None else name

    def lstat(self, name: str) -> os.stat_result:
        return os.lstat(self.at(name), dir_fd=self.fd)

    def has(self, name: str) -> bool:
        with contextlib.suppress(OSError):
            return bool(self.lstat(name))
        return False

    def open(self, name: str, flags: int = os.O_RDONLY, mode: int = 0o600) -> int:
        return open_plain(self.at(name), flags, mode, self.fd)

    def create(self, name: str, mode: int = 0o600) -> int:
        return self.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)

    def symlink(self, target: str, name: str) -> None:
        if is_unfit(target):
            raise OSError(errno.EINVAL, UNFIT, target)
        os.symlink(target, self.at(name), dir_fd=self.fd)

    def move(self, name: str, to: "Folder", new_name: str) -> None:
        os.replace(self.at(name), to.at(new_name), src_dir_fd=self.fd, dst_dir_fd=to.fd)

    def unlink(self, name: str) -> None:
        os.unlink(self.at(name), dir_fd=self.fd)

    def enter(self, name: str) -> "Folder":
        """The caller closes it. Raises NotADirectoryError for a link or a file."""
        if not is_folder(self.lstat(name)):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), name)
        inner = None if self.fd is None else os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=self.fd)
        return Folder(self.path / name, inner)

    def close(self) -> None:
        if self.fd is not None:
            os.close(self.fd)


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Folder]:
    folder = Folder(path, os.open(path, _FOLDER)) if CAN_OPEN_FOLDERS else Folder(path.resolve(strict=True), None)
    with contextlib.closing(folder):
        yield folder
