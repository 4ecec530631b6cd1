"""Turns a folder of this host into a tar stream for a sandbox."""

import errno
import os
import stat
import tarfile
from collections.abc import Iterator
from typing import BinaryIO

from stockade.client.inputs import PIECE_BYTES
from stockade.files.folder import is_folder, open_plain

PAYLOAD = "payload"
END_MARK = "end"
"""The last member. The sandbox puts nothing in place until it has come."""


def content(file: BinaryIO, size: int) -> Iterator[bytes]:
    """Exactly the size that was announced, though the file may grow."""
    while size:
        if not (piece := file.read(min(size, PIECE_BYTES))):
            raise OSError(errno.EIO, "The file shrank while it was copied", file.name)
        size -= len(piece)
        yield piece


class Packer:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.files = self.size = 0
        self.skipped: list[str] = []

    def archive(self) -> Iterator[bytes]:
        """Links inside the folder stay links, so they bring nothing else of this host along."""
        waiting = [(self._folder, PAYLOAD, os.stat(self._folder))]
        while waiting:
            path, name, found = waiting.pop()
            if is_folder(found):
                yield _header(name, tarfile.DIRTYPE, found.st_mode | 0o700, found.st_mtime)
                with os.scandir(path) as entries:
                    waiting += [(e.path, f"{name}/{e.name}", e.stat(follow_symlinks=False)) for e in entries]
            elif stat.S_ISLNK(found.st_mode):
                yield _header(name, tarfile.SYMTYPE, 0o777, found.st_mtime, link=os.readlink(path))
            elif stat.S_ISREG(found.st_mode):
                yield from self._file(path, name, found)
            else:
                self.skipped.append(f"{path}: not a file, folder or link")
        yield _header(END_MARK, tarfile.REGTYPE, 0o600, 0) + bytes(2 * tarfile.BLOCKSIZE)

    def _file(self, path: str, name: str, found: os.stat_result) -> Iterator[bytes]:
        with open(path, "rb", opener=open_plain) as file:
            yield _header(name, tarfile.REGTYPE, found.st_mode | 0o600, found.st_mtime, size=found.st_size)
            yield from content(file, found.st_size)
        yield bytes(-found.st_size % tarfile.BLOCKSIZE)
        self.files += 1
        self.size += found.st_size


def _header(name: str, kind: bytes, mode: int, modified: float, *, size: int = 0, link: str = "") -> bytes:
    member = tarfile.TarInfo(name)
    member.type, member.mode, member.mtime = kind, mode & 0o777, max(int(modified), 0)
    member.size, member.linkname = size, link
    return member.tobuf(tarfile.GNU_FORMAT)
