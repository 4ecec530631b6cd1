"""Writes what a sandbox sends to this host. The sandbox chooses every byte of it, so none is trusted."""

import contextlib
import errno
import functools
import os
import posixpath
import stat
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, cast

from stockade.client.inputs import PIECE_BYTES
from stockade.files import placing
from stockade.files.download import Download
from stockade.files.folder import UNFIT, Folder, is_unfit, opened

_HEADER_BYTES = 1 << 20
_BUFFER_BYTES = 64 << 10
_NAMED_SKIPS = 1000
_PRIVILEGE_NOT_HELD = 1314


def save_file(download: Download, folder: Path, name: str, mode: int) -> int:
    """Return its size."""
    target = folder / name
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(target))
    # Following a link could write anywhere, and replacing one such as /dev/stdout would break the host.
    if target.is_symlink() or (target.exists() and not target.is_file()):
        raise OSError(errno.EINVAL, "The destination is a link or a device. Remove it, or name another", str(target))
    with opened(folder) as parent:
        return placing.write(download.read, parent, name, mode)


class Unpacker:
    def __init__(self, download: Download) -> None:
        self._download = download
        self._root = Path()
        self.files = self.size = 0
        self.skipped: list[str] = []

    def unpack(self, folder: Path, name: str) -> None:
        """If the destination holds anything, nothing changes until all has come and is known to have a place."""
        self._root = folder / name
        with opened(folder) as outer, contextlib.ExitStack() as stack:
            download, root = self._download, None
            if os.path.lexists(self._root):
                root = stack.enter_context(placing.entered(outer, folder, [name]))
                if os.listdir(self._root):
                    download = self._checked(root, stack.enter_context(tempfile.TemporaryFile(dir=self._root)))
            with _undamaged(download):
                for archive, member in _members(download):
                    if root is None:
                        mode = member.mode if member.isdir() else 0o755
                        root = stack.enter_context(placing.entered(outer, folder, [name], mode))
                    if reason := _why_left_out(member) or self._place(archive, member, root):
                        self._skip(member.name, reason)

    def _checked(self, root: Folder, spool: IO[bytes]) -> Download:
        """Receive the whole archive, and raise where one of its files meets a folder, or a folder a file."""

        def spooled() -> Iterator[bytes]:
            while piece := self._download.read(PIECE_BYTES):
                spool.write(piece)
                yield piece

        with _undamaged(download := Download(spooled(), None, self._download.source)):
            for _, member in _members(download):
                if not _why_left_out(member) and (parts := _parts(member.name)):
                    self._check(root, parts, member.isdir())
        spool.seek(0)
        return Download(iter(functools.partial(spool.read, PIECE_BYTES), b""), None, self._download.source)

    def _check(self, root: Folder, parts: list[str], is_folder: bool) -> None:
        with (
            contextlib.suppress(FileNotFoundError),
            placing.entered(root, self._root, parts if is_folder else parts[:-1]) as parent,
        ):
            if is_folder:
                return
            if not os.access(parent.at("."), os.W_OK, dir_fd=parent.fd):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(self._root.joinpath(*parts)))
            if stat.S_ISDIR(parent.lstat(parts[-1]).st_mode):
                reason = "A folder in the destination is where a file must go. Remove it"
                raise IsADirectoryError(errno.EISDIR, reason, str(self._root.joinpath(*parts)))

    def _place(self, archive: tarfile.TarFile, member: tarfile.TarInfo, root: Folder) -> str | None:
        """Return the reason, if it is left out."""
        parts = _parts(member.name) or []
        if member.isdir():
            with placing.entered(root, self._root, parts, member.mode):
                return None
        with placing.entered(root, self._root, parts[:-1], 0o755) as parent:
            if member.islnk():
                return _link(root, member.linkname, parent, parts[-1])
            if member.issym():
                return _symlink(posixpath.normpath(member.linkname), parent, parts[-1])
            data = cast(IO[bytes], archive.extractfile(member))
            self.size += placing.write(data.read, parent, parts[-1], member.mode)
            with contextlib.suppress(OverflowError):
                os.utime(parent.at(parts[-1]), (member.mtime,) * 2, dir_fd=parent.fd, follow_symlinks=not parent.fd)
        self.files += 1
        return None

    def _skip(self, name: str, reason: str) -> None:
        if len(self.skipped) <= _NAMED_SKIPS:
            named = len(self.skipped) < _NAMED_SKIPS
            self.skipped.append(f"{name.removeprefix('./')[:200]}: {reason}" if named else "and more")


@contextlib.contextmanager
def _undamaged(download: Download) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, ValueError, RecursionError) as error:
        raise download.damaged(error) from None


def _members(download: Download) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    download.allowance = _HEADER_BYTES
    with tarfile.open(fileobj=cast(IO[bytes], download), mode="r|", bufsize=_BUFFER_BYTES) as archive:
        while member := archive.next():
            download.allowance = None
            # A few bytes can stand for a sparse file of any size, and tar was not asked to send one.
            if member.issparse() or member.size < 0:
                raise tarfile.TarError("a member's size is not its own")
            yield archive, member
            # tarfile would remember all of these.
            archive.members, archive.pax_headers = [], {}  # type: ignore[attr-defined]
            download.allowance = _HEADER_BYTES + max(0, archive.offset - archive.fileobj.tell())
    # The verdict on the whole transfer comes after the archive's padding.
    download.allowance = _HEADER_BYTES
    while download.read(PIECE_BYTES):
        pass


def _why_left_out(member: tarfile.TarInfo) -> str | None:
    parts = _parts(member.name)
    if parts is None or not (parts or member.isdir()):
        return "its name leads out of the copy"
    if is_unfit(member.name) or is_unfit(member.linkname):
        return UNFIT
    if member.issym() and not _stays_inside(member.linkname, len(parts) - 1):
        return f"a link that leads out of the copy, to {member.linkname[:200]}"
    return (
        None if member.isdir() or member.isreg() or member.issym() or member.islnk() else "not a file, folder or link"
    )


def _parts(name: str) -> list[str] | None:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    return None if name.startswith("/") or ".." in parts else parts


def _stays_inside(target: str, depth: int) -> bool:
    """Links are stored normalised. Any `..` then comes first, where it climbs real folders and no other link."""
    return bool(target) and not target.startswith("/") and posixpath.normpath(target).split("/").count("..") <= depth


def _symlink(target: str, parent: Folder, name: str) -> str | None:
    try:
        with placing.draft(parent, name) as draft:
            parent.symlink(target, draft)
    except OSError as error:
        if getattr(error, "winerror", None) != _PRIVILEGE_NOT_HELD:
            raise
        return "a link, which Windows lets this user make only in developer mode"
    return None


def _link(root: Folder, original: str, parent: Folder, name: str) -> str | None:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if parts := _parts(original):
            with placing.entered(root, Path(), parts[:-1]) as folder:
                # A second name for a symbolic link would, from another depth, lead somewhere else.
                if stat.S_ISREG(folder.lstat(parts[-1]).st_mode):
                    with placing.draft(parent, name) as draft:
                        places: dict[str, Any] = {"src_dir_fd": folder.fd, "dst_dir_fd": parent.fd}
                        os.link(folder.at(parts[-1]), parent.at(draft), **places, follow_symlinks=not parent.fd)
                    return None
    return "a hard link to no file of the copy"
