"""Writes what a sandbox sends to this host. The sandbox chooses every byte of it, so none is trusted.

Each path is walked from the destination one folder at a time, and no link is ever followed. A file is written
under a fresh name and then renamed, so it never writes through a hard link, and a cut-off one replaces nothing.
"""

import contextlib
import errno
import os
import posixpath
import stat
import tarfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, cast

from stockade.files.download import Download
from stockade.running import PIECE_BYTES

_HEADER_BYTES = 1 << 20
_BUFFER_BYTES = 64 << 10
_NAMED_SKIPS = 1000
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY


def save_file(download: Download, folder: Path, name: str, *, executable: bool) -> int:
    """Return its size."""
    target = folder / name
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(target))
    # Following a link could write anywhere, and replacing one such as /dev/stdout would break the host.
    if target.is_symlink() or (target.exists() and not target.is_file()):
        raise OSError(errno.EINVAL, "The destination is a link or a device. Remove it, or name another", str(target))
    with _opened(folder) as parent:
        return _write(download.read, parent, name, 0o777 if executable else 0o666)


class Unpacker:
    def __init__(self, download: Download) -> None:
        self._download = download
        self.files = self.size = 0
        self.skipped: list[str] = []

    def unpack(self, folder: Path, name: str) -> None:
        with _opened(folder) as outer, _entered(outer, [name]) as root:
            try:
                for archive, member in self._members():
                    if reason := self._place(archive, member, root):
                        self._skip(member.name, reason)
            except (tarfile.TarError, ValueError, RecursionError) as error:
                raise self._download.damaged(error) from None
        # The verdict on the whole transfer comes after the archive's padding.
        self._download.allowance = _HEADER_BYTES
        while self._download.read(PIECE_BYTES):
            pass

    def _members(self) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
        self._download.allowance = _HEADER_BYTES
        with tarfile.open(fileobj=cast(IO[bytes], self._download), mode="r|", bufsize=_BUFFER_BYTES) as archive:
            while member := archive.next():
                self._download.allowance = None
                # A few bytes can stand for a sparse file of any size, and tar was not asked to send one.
                if member.issparse() or member.size < 0:
                    raise tarfile.TarError("a member's size is not its own")
                yield archive, member
                # tarfile would remember all of these.
                archive.members, archive.pax_headers = [], {}  # type: ignore[attr-defined]
                self._download.allowance = _HEADER_BYTES + max(0, archive.offset - archive.fileobj.tell())

    def _place(self, archive: tarfile.TarFile, member: tarfile.TarInfo, root: int) -> str | None:
        """Return the reason, if it is left out."""
        parts = _parts(member.name)
        if parts is None or not (parts or member.isdir()):
            return "its name leads out of the copy"
        if member.isdir():
            with _entered(root, parts):
                return None
        if member.issym() and not _stays_inside(member.linkname, len(parts) - 1):
            return f"a link that leads out of the copy, to {member.linkname[:200]}"
        if not (member.isreg() or member.issym() or member.islnk()):
            return "not a file, folder or link"
        with _entered(root, parts[:-1]) as parent:
            if member.islnk():
                return _link(root, member.linkname, parent, parts[-1])
            if member.issym():
                with _draft(parent, parts[-1]) as draft:
                    os.symlink(posixpath.normpath(member.linkname), draft, dir_fd=parent)
                return None
            data = cast(IO[bytes], archive.extractfile(member))
            self.size += _write(data.read, parent, parts[-1], member.mode & 0o755 | 0o600)
            with contextlib.suppress(OverflowError):
                os.utime(parts[-1], (member.mtime, member.mtime), dir_fd=parent, follow_symlinks=False)
        self.files += 1
        return None

    def _skip(self, name: str, reason: str) -> None:
        if len(self.skipped) <= _NAMED_SKIPS:
            named = len(self.skipped) < _NAMED_SKIPS
            self.skipped.append(f"{name.removeprefix('./')[:200]}: {reason}" if named else "and more")


def _parts(name: str) -> list[str] | None:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    return None if name.startswith("/") or ".." in parts else parts


def _stays_inside(target: str, depth: int) -> bool:
    """Links are stored normalised. Any `..` then comes first, where it climbs real folders and no other link."""
    return bool(target) and not target.startswith("/") and posixpath.normpath(target).split("/").count("..") <= depth


def _link(root: int, original: str, parent: int, name: str) -> str | None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if parts := _parts(original):
            with _entered(root, parts[:-1], make=False) as folder:
                # A second name for a symbolic link would, from another depth, lead somewhere else.
                if stat.S_ISREG(os.lstat(parts[-1], dir_fd=folder).st_mode):
                    with _draft(parent, name) as draft:
                        os.link(parts[-1], draft, src_dir_fd=folder, dst_dir_fd=parent, follow_symlinks=False)
                    return None
    return "a hard link to no file of the copy"


def _write(read: Callable[[int], bytes], parent: int, name: str, mode: int) -> int:
    with (
        _draft(parent, name) as draft,
        open(draft, "xb", opener=lambda at, flags: os.open(at, flags, mode, dir_fd=parent)) as file,
    ):
        while piece := read(PIECE_BYTES):
            file.write(piece)
        return file.tell()


@contextlib.contextmanager
def _draft(parent: int, name: str) -> Iterator[str]:
    draft = f".stockade-{os.urandom(8).hex()}"
    try:
        yield draft
        os.replace(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
    except OSError as error:
        if error.filename == draft:
            raise OSError(error.errno, error.strerror, name) from None
        raise
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=parent)


@contextlib.contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, _FOLDER)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _entered(start: int, parts: Sequence[str], *, make: bool = True) -> Iterator[int]:
    current = os.dup(start)
    try:
        for part in parts:
            if make:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(part, dir_fd=current)
            try:
                inner = os.open(part, _FOLDER | os.O_NOFOLLOW, dir_fd=current)
            except NotADirectoryError:
                reason = "A link or a file in the destination is where a folder must go. Remove it"
                raise NotADirectoryError(errno.ENOTDIR, reason, "/".join(parts)) from None
            os.close(current)
            current = inner
        yield current
    finally:
        os.close(current)
