"""Measures file systems and data volumes. An agent fills its volume, so a walk of one is bounded."""

import contextlib
import os
import stat

from stockade_supervisor.backends.status import Space

MOST_ENTRIES = 100_000
DEEPEST = 64
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class _TooLarge(Exception):
    pass


def space(path: str | os.PathLike[str]) -> Space | None:
    """The size leaves out what is reserved, so that a disk which takes no more is exactly full."""
    try:
        found = os.statvfs(path)
    except OSError:
        return None
    usable = found.f_blocks - found.f_bfree + found.f_bavail
    return Space(usable * found.f_frsize, found.f_bavail * found.f_frsize)


def folder_bytes(path: str, most_entries: int = MOST_ENTRIES) -> int | None:
    """What `du` would say. None, rather than too little, if any of it is unreadable or beyond the bounds."""
    linked: dict[int, int] = {}
    entries = blocks = 0

    def walk(name: str, parent: int | None, depth: int) -> None:
        nonlocal entries, blocks
        # Opened by descriptor: a folder that is swapped for a link must not lead out of the volume.
        folder = os.open(name, _FOLDER, dir_fd=parent)
        try:
            with os.scandir(folder) as listing:
                for entry in listing:
                    entries += 1
                    if entries > most_entries or depth > DEEPEST:
                        raise _TooLarge
                    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                        found = entry.stat(follow_symlinks=False)
                        if found.st_nlink > 1:
                            linked[found.st_ino] = found.st_blocks
                        else:
                            blocks += found.st_blocks
                        if stat.S_ISDIR(found.st_mode):
                            walk(entry.name, folder, depth + 1)
        finally:
            os.close(folder)

    try:
        walk(path, None, 0)
    except (OSError, _TooLarge):
        return None
    return (blocks + sum(linked.values())) * 512
