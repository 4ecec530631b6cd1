"""Keeps each sandbox's record in two more places, so that a journal that is behind can be brought up to date.

One copy lies in the sandbox's folder and survives a reboot. The other lies in memory and survives a restore.
"""

import contextlib
import json
import os
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import structlog

from stockade.errors import StockadeError
from stockade_supervisor.files import is_as_written, make_folder, replace_file
from stockade_supervisor.records.store import Record
from stockade_supervisor.vault import Vault

log = structlog.get_logger()
_FILE = "record.json"


class RecordCopy(NamedTuple):
    record: Record
    engine: str
    inode: int
    """Of the folder that the gate has mounted."""
    current: bool
    """It did not come out of a backup, so no change has followed it."""


class RecordCopies:
    def __init__(self, gates_folder: Path, vault: Vault) -> None:
        self._gates_folder, self._vault = gates_folder, vault

    def write(self, record: Record, engine: str) -> None:
        """Either place may be full. The journal, or the other, then has to do."""
        on_disk = self._gates_folder / record.name
        with contextlib.suppress(StockadeError):
            if not on_disk.exists():
                make_folder(on_disk, 0o700)
        facts = {"record": record.to_json(), "engine": engine, "inode": inode_of(record)}
        text = json.dumps(facts | {"written_at": time.time()})
        with contextlib.suppress(StockadeError):
            replace_file(on_disk / _FILE, text)
        with contextlib.suppress(StockadeError, OSError):
            self._vault.prepare(record.name)
            replace_file(self._vault.root / record.name / _FILE, text)

    def sync(self, name: str) -> None:
        """Wait for the disk, so that not even a power cut takes this change back. It suits a thread."""
        for path in (self._gates_folder / name / _FILE, self._gates_folder / name):
            with contextlib.suppress(OSError):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def read(self) -> dict[str, list[RecordCopy]]:
        found = defaultdict(list)
        for root in (self._vault.root, self._gates_folder):
            for file in root.glob(f"*/{_FILE}"):
                try:
                    data = json.loads(file.read_bytes())
                    current = root == self._vault.root or is_as_written(file, data["written_at"])
                    copy = RecordCopy(Record.from_json(data["record"]), data["engine"], data["inode"], current)
                except (StockadeError, OSError, ValueError, LookupError, TypeError, RecursionError) as error:
                    log.warning("skipped a damaged copy of a record", file=str(file), error=str(error))
                else:
                    if copy.record.name == file.parent.name:
                        found[copy.record.name].append(copy)
        return dict(found)


def inode_of(record: Record) -> int:
    try:
        return os.stat(record.claim.folder).st_ino
    except OSError:
        return 0
