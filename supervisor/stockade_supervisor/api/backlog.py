"""Keeps output that a caller has yet to read: one block in memory, and the rest on disk, under one budget for all."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import BinaryIO

from stockade_supervisor.files import SPARE_DISK

BLOCK_BYTES = 64 << 10
BUDGET_BYTES = 512 << 20
_LARGEST_BACKLOG = 24 << 20
"""The default caps of both streams fit, so a slow reader does not make such a command time out."""


class OutputBudget:
    """The disk space that all backlogs share."""

    def __init__(self, folder: Path, total: int = BUDGET_BYTES) -> None:
        self.folder = folder
        self.used = 0
        self._total = total

    def allows(self, held: int) -> bool:
        """Whether a backlog of this size may grow. None gets over a quarter of what is free, so latecomers get some."""
        share = min(_LARGEST_BACKLOG, (self._total - self.used) // 4)
        return held + BLOCK_BYTES <= share and shutil.disk_usage(self.folder).free > SPARE_DISK


class Backlog:
    """First in, first out. The file has no name, so it goes with the supervisor however that ends."""

    def __init__(self, budget: OutputBudget | None) -> None:
        """Without a budget, nothing goes to disk."""
        self.budget = budget
        self._newest = bytearray()
        self._file: BinaryIO | None = None
        self._taken = self._stored = 0

    def __bool__(self) -> bool:
        return bool(self._newest or self._file)

    @property
    def full(self) -> bool:
        """Whether its writer must `spill`, or wait for the reader."""
        return len(self._newest) >= BLOCK_BYTES

    @property
    def spilled(self) -> bool:
        return self._file is not None

    def put(self, data: bytes) -> None:
        self._newest += data

    def spill(self) -> bool:
        """Move what is in memory to disk. False if the budget or the disk has no room."""
        try:
            if not (self.budget and self.budget.allows(self._stored)):
                return False
            self._file = self._file or tempfile.TemporaryFile(dir=self.budget.folder, buffering=0)  # noqa: SIM115
            written = os.pwrite(self._file.fileno(), self._newest, self._stored)
        except OSError:
            return False
        del self._newest[:written]
        self._stored += written
        self.budget.used += written
        return True

    def take(self) -> bytes | bytearray:
        """The oldest block."""
        if self._file is None:
            data, self._newest = self._newest, bytearray()
            return data
        block = os.pread(self._file.fileno(), BLOCK_BYTES, self._taken)
        self._taken += len(block)
        if self._taken == self._stored:
            self.give_back()
        return block

    def give_back(self) -> None:
        """Drop what is on disk."""
        if self._file and self.budget:
            self._file.close()
            self.budget.used -= self._stored
        self._file, self._taken, self._stored = None, 0, 0
