"""Puts single files and folders in their place on this host.

Each path is walked from the destination one folder at a time, and no link is ever followed. A file gets its name once
it is whole, so it never writes through a hard link, and a cut-off one replaces nothing.
"""

import contextlib
import errno
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from stockade.client.inputs import PIECE_BYTES
from stockade.files.folder import Folder

# The sandbox chooses a mode, but neither shuts its new owner out nor lets others write.
_PERMITTED = 0o755


def write(read: Callable[[int], bytes], parent: Folder, name: str, mode: int) -> int:
    """Return the file's size."""
    mode = mode & _PERMITTED | 0o600
    with draft(parent, name) as hidden:
        nameless = _nameless(parent, mode)
        with open(nameless or parent.create(hidden, mode), "wb") as file:
            while piece := read(PIECE_BYTES):
                file.write(piece)
            file.flush()
            if nameless:
                os.link(f"/proc/self/fd/{nameless}", hidden, dst_dir_fd=parent.fd)
            return file.tell()


def _nameless(parent: Folder, mode: int) -> int | None:
    """A file that goes with this process, even if that is killed. Some file systems, such as NFS, have none."""
    try:
        return parent.fd and os.open(".", os.O_WRONLY | os.O_TMPFILE, mode, dir_fd=parent.fd)
    except (AttributeError, OSError):
        return None


@contextlib.contextmanager
def draft(parent: Folder, name: str) -> Iterator[str]:
    """Yield a fresh name. What is made under it replaces `name` in one step."""
    hidden = f".stockade-{os.urandom(8).hex()}"
    try:
        yield hidden
        parent.move(hidden, parent, name)
    except OSError as error:
        if error.filename in (parent.at(hidden), None):
            raise OSError(error.errno, error.strerror, name) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            parent.unlink(hidden)


@contextlib.contextmanager
def entered(start: Folder, path: Path, parts: Sequence[str], mode: int | None = None) -> Iterator[Folder]:
    """The folder at `parts` below `start`, whose `path` is for messages. With a mode, missing ones are made."""
    current = start
    try:
        for depth, part in enumerate(parts, 1):
            if mode is not None:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(current.at(part), mode & _PERMITTED | 0o700, dir_fd=current.fd)
            try:
                outer, current = current, current.enter(part)
            except NotADirectoryError:
                reason = "A link or a file in the destination is where a folder must go. Remove it"
                raise NotADirectoryError(errno.ENOTDIR, reason, path.joinpath(*parts[:depth]).as_posix()) from None
            if outer is not start:
                outer.close()
        yield current
    finally:
        if current is not start:
            current.close()
