"""Keeps each sandbox's record in two more places, so that a journal that is behind can be brought up to date.

One copy lies in the sandbox's folder and survives a reboot. The other lies in memory and survives a restore.
"""

import contextlib
import json
import shutil
import time
from collections import defaultdict
from typing import NamedTuple

import structlog

from stockade.errors import StockadeError
from stockade.host.home import Home
from stockade_supervisor.files import gates_folder, is_as_written, make_folder, replace_file, sync
from stockade_supervisor.records.record import ReadRecord, Record
from stockade_supervisor.vault import Vault

log = structlog.get_logger()
_FILE = "record.json"


class RecordCopy(NamedTuple):
    """A record, with the engine that it was written for."""

    record: Record
    engine: str
    inode: int
    """The gate's `identity` at that time."""
    current: bool
    """It did not come out of a backup, so no change has followed it."""


class RecordCopies:
    """A copy that cannot be written or read is passed over."""

    def __init__(self, home: Home, vault: Vault, read: ReadRecord = Record.from_json) -> None:
        self._gates_folder, self._vault, self._read = gates_folder(home), vault, read

    def write(self, record: Record, engine: str, inode: int) -> None:
        """Either place may be full. The journal, or the other, then has to do."""
        on_disk = self._gates_folder / record.name
        with contextlib.suppress(StockadeError):
            if not on_disk.exists():
                make_folder(on_disk, 0o700)
        facts = {"record": record.to_json(), "engine": engine, "inode": inode}
        text = json.dumps(facts | {"written_at": time.time()})
        with contextlib.suppress(StockadeError):
            replace_file(on_disk / _FILE, text)
        with contextlib.suppress(StockadeError, OSError):
            self._vault.prepare(record.name)
            replace_file(self._vault.root / record.name / _FILE, text)

    def has_folder(self, name: str) -> bool:
        return (self._gates_folder / name).exists()

    def discard(self, name: str) -> None:
        """With the folders that hold them, and so with the sandbox's keys."""
        shutil.rmtree(self._gates_folder / name, ignore_errors=True)
        self._vault.forget(name)

    def sync(self, name: str) -> None:
        """Wait for the disk, so that not even a power cut takes this change back. It suits a thread."""
        sync(self._gates_folder / name / _FILE)

    def read(self) -> dict[str, list[RecordCopy]]:
        """By name, all that can be read."""
        found = defaultdict(list)
        for root in (self._vault.root, self._gates_folder):
            for file in root.glob(f"*/{_FILE}"):
                try:
                    data = json.loads(file.read_bytes())
                    current = root == self._vault.root or is_as_written(file, data["written_at"])
                    copy = RecordCopy(self._read(data["record"]), data["engine"], data["inode"], current)
                except (StockadeError, OSError, ValueError, LookupError, TypeError, RecursionError) as error:
                    log.warning("skipped a damaged copy of a record", file=str(file), error=str(error))
                else:
                    if copy.record.name == file.parent.name:
                        found[copy.record.name].append(copy)
        return dict(found)
