"""A small file beside the journal that has the id of its newest event, and so tells when an older one is put back."""

import contextlib
import os
import time
from pathlib import Path

from stockade_supervisor.files import is_as_written

_LINE = "{:20d} {:20.3f}\n"


class Mark:
    """A mark that is missing or damaged counts as 0."""

    def __init__(self, journal: Path) -> None:
        self._file = mark_file(journal)
        self._descriptor: int | None = None
        self.newest = 0
        self.was_restored = False
        """The file was itself put back, so events may have followed the one that it names."""
        with contextlib.suppress(OSError, ValueError):
            newest, written_at = self._file.read_bytes().split()
            self.newest, self.was_restored = int(newest), not is_as_written(self._file, float(written_at))

    def advance(self, newest: int) -> None:
        """In place, which takes microseconds and no room on the disk."""
        self.newest = max(self.newest, newest)
        with contextlib.suppress(OSError):
            if self._descriptor is None:
                self._descriptor = os.open(self._file, os.O_WRONLY | os.O_CREAT, 0o600)
            os.pwrite(self._descriptor, _LINE.format(self.newest, time.time()).encode(), 0)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def mark_file(journal: Path) -> Path:
    return journal.with_suffix(".mark")


def mark_as_restored(journal: Path) -> None:
    """For a journal that is put where no mark is, so that nothing knows what followed it."""
    with contextlib.suppress(FileExistsError), open(mark_file(journal), "x") as file:
        file.write(_LINE.format(0, 0))
