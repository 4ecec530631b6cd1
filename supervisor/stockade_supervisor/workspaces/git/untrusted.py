"""Opens paths that a command may have written, and so may have made links to anywhere on the host, or pipes."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path

MAX_BYTES = 1 << 20


@contextlib.contextmanager
def held(path: Path, kind: int = stat.S_IFREG) -> Iterator[int]:
    """A descriptor for a file of this kind, which is reached through no link. Raises OSError for anything else."""
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        if stat.S_IFMT(os.fstat(descriptor).st_mode) != kind or os.readlink(reopened(descriptor)) != str(path):
            raise OSError(errno.ELOOP, "it is a link or a special file", str(path))
        yield descriptor
    finally:
        os.close(descriptor)


def reopened(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"


def read(path: Path) -> bytes:
    """The start of a plain file. Anything else reads as empty."""
    try:
        with held(path) as descriptor, open(reopened(descriptor), "rb") as file:
            return file.read(MAX_BYTES)
    except OSError:
        return b""


def read_line(path: Path) -> str:
    """As git reads the files that hold one path."""
    return os.fsdecode(read(path).partition(b"\0")[0].rstrip(b"\r\n"))


def folders(parent: Path) -> list[Path]:
    """The folders in a folder, without links."""
    try:
        with held(parent, stat.S_IFDIR) as descriptor, os.scandir(reopened(descriptor)) as entries:
            return sorted(parent / entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
    except OSError:
        return []
