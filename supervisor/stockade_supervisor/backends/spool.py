"""Reads the folder in which a gate leaves its decisions and its status."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import structlog
from pydantic import TypeAdapter

from stockade_egress import contract
from stockade_supervisor.backends.decisions import Batch, Cursor, ProxyStatus

log = structlog.get_logger()
_BATCH_BYTES = 1 << 20
_STATUS_BYTES = 1 << 16
_LARGEST = 1 << 53
LAST_TIME = 1 << 37
"""Beyond this, in the year 6325, a number is no time."""
_DECISION = TypeAdapter(contract.Decision)


class Spool:
    """A `DecisionSource` on a folder. A cursor is a segment's name and an offset in it."""

    def __init__(self, folder: str) -> None:
        self.spool = folder

    def stamp(self, after: Cursor) -> object:
        with contextlib.suppress(OSError):
            return os.stat(self.spool).st_mtime_ns, os.stat(f"{self.spool}/{after[0]}").st_size
        return None

    def decisions(self, after: Cursor) -> Iterator[Batch]:
        if not os.path.isdir(self.spool):
            return
        segments = sorted(each.name for each in os.scandir(self.spool) if _is_segment(each))
        for segment in segments:
            path, offset = f"{self.spool}/{segment}", after[1] if segment == after[0] else 0
            data = _read(path, offset, _BATCH_BYTES)
            full = len(data) == _BATCH_BYTES
            # A line without its end is still being written, unless it fills the batch.
            used = data.rfind(b"\n") + 1 or full * len(data)
            # The cursor moves to the last segment even if that is empty, since `stamp` watches its size.
            if used or (segment == segments[-1] and segment != after[0]):
                yield Batch(list(_decisions(data[:used])), (segment, offset + used), full)
            if full:
                return
            if segment != segments[-1]:
                os.unlink(path)

    def status(self) -> ProxyStatus:
        try:
            return ProxyStatus.model_validate_json(_read(f"{self.spool}/{contract.STATUS_FILE}", 0, _STATUS_BYTES))
        except ValueError:
            return ProxyStatus()


def remove_entry(path: str | Path) -> None:
    """Whatever a gate has put under this name."""
    try:
        Path(path).unlink(missing_ok=True)
    except IsADirectoryError:
        with contextlib.suppress(RecursionError):
            shutil.rmtree(path, ignore_errors=True)


def _is_segment(entry: os.DirEntry[str]) -> bool:
    return entry.name.endswith(".jsonl") and entry.is_file(follow_symlinks=False)


def _read(path: str, offset: int, size: int) -> bytes:
    # The gate faces the agent, so a link or a pipe in its spool must not lead the supervisor anywhere.
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return b""
    try:
        return os.pread(descriptor, size, offset)
    except OSError:
        return b""
    finally:
        os.close(descriptor)


def _decisions(data: bytes) -> Iterator[contract.Decision]:
    for line in data.splitlines():
        try:
            yield _checked(_DECISION.validate_json(line))
        except ValueError:
            log.warning("skipped a broken line of a gate's spool", size=len(line))


def _checked(decision: contract.Decision) -> contract.Decision:
    """Such a number, once in the journal, would break every later reading of it."""
    counts = (decision.port, decision.count, decision.bytes_up, decision.bytes_down)
    if not (0 <= decision.time < LAST_TIME and all(0 <= count < _LARGEST for count in counts)):
        raise ValueError("a number is out of range")
    return decision
