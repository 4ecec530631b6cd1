"""Keeps unpacked images by their id, within a bound. A user's supervisors share them.

An entry is a folder that appears only when it is whole. Whoever uses or fills one holds a lock on that folder, which
the kernel frees with its holder, so nothing that is in use is removed and nothing that was cut off stays.
"""

import contextlib
import fcntl
import os
import tempfile
from pathlib import Path
from typing import IO

from stockade.errors import NoCapacity
from stockade.spec.units import format_size
from stockade_supervisor.backends.native.images import unpacking
from stockade_supervisor.backends.native.launch.kernel import sync_disk_of
from stockade_supervisor.files import make_folder, replace_file

_DRAFT = "draft-"


class Held:
    """An unpacked image, which stays until this is released."""

    def __init__(self, entry: Path, mode: int = fcntl.LOCK_SH) -> None:
        """Raises OSError if it is gone, or locked against this mode."""
        self.files = str(entry / "files")
        self._lock = [os.open(entry, os.O_RDONLY | os.O_DIRECTORY)]
        try:
            fcntl.flock(self._lock[0], mode | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(self._lock[0]), entry.stat()):
                raise FileNotFoundError(entry)
        except OSError:
            self.release()
            raise

    def release(self) -> None:
        while self._lock:
            os.close(self._lock.pop())


class ImageCache:
    """When it is over `most` bytes, the image that was used longest ago goes."""

    def __init__(self, folder: Path, most: int) -> None:
        self._folder, self._most = folder, most

    def has(self, image_id: str) -> bool:
        return os.access(f"{self._folder}/{_name(image_id)}", os.F_OK)

    def hold(self, image_id: str) -> Held | None:
        entry = self._entry(image_id)
        with contextlib.suppress(OSError):
            os.utime(entry)
            return Held(entry)
        return None

    def add(self, image_id: str, archive: IO[bytes]) -> Held:
        """It suits a thread. Raises Refused for a hostile or too large archive, and NoCapacity."""
        # Closed to others, since an image can hold its author's secrets.
        make_folder(self._folder, 0o700)
        draft = Path(tempfile.mkdtemp(prefix=_DRAFT, dir=self._folder))
        filling = Held(draft)
        try:
            make_folder(draft / "files", 0o755)
            size = unpacking.unpack(archive, draft / "files", self._most)
            replace_file(draft / "size", str(size))
            # A power cut must not leave an entry whose files are empty.
            with open(draft / "size") as file:
                sync_disk_of(file.fileno())
            if not (held := self.hold(image_id)):
                self._make_room(size)
                with contextlib.suppress(OSError):
                    draft.rename(self._entry(image_id))
                held = Held(self._entry(image_id))
            return held
        finally:
            unpacking.remove(draft)
            filling.release()

    def _make_room(self, size: int) -> None:
        entries = {}
        for entry in self._folder.iterdir():
            with contextlib.suppress(OSError, ValueError):
                if entry.name.startswith(_DRAFT):
                    self._remove(entry)
                else:
                    entries[entry] = entry.stat().st_mtime, int((entry / "size").read_text())
        over = size + sum(taken for _, taken in entries.values()) - self._most
        for entry in sorted(entries, key=entries.__getitem__):
            if over > 0:
                with contextlib.suppress(OSError):
                    self._remove(entry)
                    over -= entries[entry][1]
        if over > 0:
            raise NoCapacity(
                f"No capacity: the images that native runs are using leave no room in {format_size(self._most)}. "
                "Try again when they are idle, or have the operator raise image_cache in config.yaml."
            )

    def _remove(self, entry: Path) -> None:
        """Raises OSError if it is in use."""
        held = Held(entry, fcntl.LOCK_EX)
        try:
            unpacking.remove(entry.rename(self._folder / f"{_DRAFT}{os.urandom(6).hex()}"))
        finally:
            held.release()

    def _entry(self, image_id: str) -> Path:
        return self._folder / _name(image_id)


def _name(image_id: str) -> str:
    return image_id.replace(":", "-").replace("/", "-")
