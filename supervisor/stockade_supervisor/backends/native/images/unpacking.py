"""Unpacks an image's files. Its author chooses every byte of the archive, so no name or link in it is followed."""

import contextlib
import errno
import os
import shutil
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Self, cast

from stockade.errors import NoCapacity, Refused
from stockade.plan.profile import AGENT_UID
from stockade.spec.units import format_size
from stockade_supervisor.capacity import check_disk

DEEPEST = 128
_BLOCK = 4096
_HEADER_BYTES = 1 << 20
_DISK_CHECK_BYTES = 32 << 20
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_SET_ID = stat.S_ISUID | stat.S_ISGID


class _Metered:
    """tarfile holds a header in memory, whatever size that claims."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source, self.allowance = source, _HEADER_BYTES

    def read(self, size: int) -> bytes:
        if self.allowance < 0:
            raise tarfile.TarError("a header is too large")
        self.allowance -= len(data := self._source.read(size))
        return data


class _Member(tarfile.TarInfo):
    """tarfile would take a missing or damaged header for the archive's end."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.TarError(f"it is cut off or damaged: {error}") from None


def unpack(source: IO[bytes], folder: Path, most: int) -> int:
    """Fill an empty folder, and return what that takes on disk. Raises Refused, or NoCapacity.

    Devices, pipes, set-ID bits and extended attributes are left out: the strict profile has no use for them.
    """
    try:
        with _opened(str(folder)) as root:
            return _Unpacker(root, folder, most).unpack(_Metered(source))
    except (tarfile.TarError, ValueError, OverflowError, RecursionError, OSError) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise NoCapacity(f"No capacity: the disk of {folder} is full. Free some space on it.") from error
        raise Refused(
            f"The image's files cannot be unpacked safely ({str(error)[:300]}). Rebuild it, or use `runtime: docker`."
        ) from error


def remove(folder: Path) -> None:
    """Also what its modes close to its owner."""
    for parent, folders, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders):
            if not os.path.islink(path):
                os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)


class _Unpacker:
    def __init__(self, root: int, folder: Path, most: int) -> None:
        self._root, self._folder, self._most = root, folder, most
        self._size = self._checked = 0
        self._folders: dict[tuple[str, ...], tuple[int, float]] = {}

    def unpack(self, source: _Metered) -> int:
        with tarfile.open(fileobj=cast(IO[bytes], source), mode="r|", bufsize=1 << 16, tarinfo=_Member) as archive:
            while member := archive.next():
                if member.issparse() or member.size < 0:
                    raise tarfile.TarError("a member's size is not its own")
                self._count(member.size)
                source.allowance = member.size + _HEADER_BYTES
                if parts := _parts(member.name):
                    self._place(archive, member, parts)
                source.allowance = _HEADER_BYTES
                # tarfile would remember all of these.
                archive.members, archive.pax_headers = [], {}  # type: ignore[attr-defined]
        # The deepest come first, since a mode can close a folder to its owner.
        for parts, (mode, changed) in sorted(self._folders.items(), reverse=True):
            with self._entered(parts) as folder:
                os.utime(folder, (changed, changed))
                os.chmod(folder, mode)
        return self._size

    def _count(self, size: int) -> None:
        self._size += (size // _BLOCK + 1) * _BLOCK
        if self._size > self._most:
            raise Refused(
                f"The image's files take more than {format_size(self._most)}. "
                "Use `runtime: docker`, or have the operator raise image_cache in config.yaml."
            )
        if self._size - self._checked > _DISK_CHECK_BYTES:
            check_disk(self._folder, size)
            self._checked = self._size

    def _place(self, archive: tarfile.TarFile, member: tarfile.TarInfo, parts: tuple[str, ...]) -> None:
        if member.isdir():
            with self._entered(parts) as folder:
                _give(folder, member)
            self._folders[parts] = _mode(member), member.mtime
            return
        with self._entered(parts[:-1]) as parent:
            if member.issym():
                os.symlink(member.linkname, parts[-1], dir_fd=parent)
            elif member.islnk():
                *within, name = _parts(member.linkname)
                # The original may be a device, which was left out.
                with self._entered(tuple(within)) as other, contextlib.suppress(FileNotFoundError):
                    os.link(name, parts[-1], src_dir_fd=other, dst_dir_fd=parent, follow_symlinks=False)
            elif member.isreg():
                made = os.open(parts[-1], os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
                with open(made, "wb") as file:
                    shutil.copyfileobj(cast(IO[bytes], archive.extractfile(member)), file)
                    file.flush()
                    _give(made, member)
                    os.chmod(made, _mode(member))
                    os.utime(made, (member.mtime, member.mtime))

    @contextlib.contextmanager
    def _entered(self, parts: tuple[str, ...]) -> Iterator[int]:
        """Folders that the archive has not named are made."""
        with contextlib.ExitStack() as stack:
            folder = self._root
            for name in parts:
                if not os.access(name, os.F_OK, dir_fd=folder, follow_symlinks=False):
                    self._count(0)
                    os.mkdir(name, dir_fd=folder)
                    os.chmod(name, 0o755, dir_fd=folder)
                folder = stack.enter_context(_opened(name, folder))
            yield folder


@contextlib.contextmanager
def _opened(name: str, parent: int | None = None) -> Iterator[int]:
    folder = os.open(name, _FOLDER, dir_fd=parent)
    try:
        yield folder
    finally:
        os.close(folder)


def _parts(name: str) -> tuple[str, ...]:
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    if ".." in parts or len(parts) > DEEPEST:
        raise ValueError(f"{name!r} leads out of the image, or lies more than {DEEPEST} folders deep")
    return parts


def _give(file: int, member: tarfile.TarInfo) -> None:
    if os.geteuid() == 0:
        os.chown(file, member.uid, member.gid)


def _mode(member: tarfile.TarInfo) -> int:
    """Where all files must be the supervisor's user's, and so the agent's, their owner gets only the agent's rights."""
    mode = stat.S_IMODE(member.mode) & ~_SET_ID
    if os.geteuid() == 0 or member.uid == AGENT_UID:
        return mode
    rights = (mode >> 3 if member.gid == AGENT_UID else mode) & 0o7
    return mode & ~0o700 | rights << 6
