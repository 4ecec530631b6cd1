"""Moves each gate's decisions from its spool into the journal, exactly once."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import structlog
from pydantic import BaseModel, Field, TypeAdapter

from stockade.plan import Claim
from stockade_egress import contract
from stockade_supervisor.journal import Journal, JournalUnavailable

log = structlog.get_logger()
_KIND = "spool"
_GATE = "gate"
_BATCH_BYTES = 1 << 20
_STATUS_BYTES = 1 << 16
_LARGEST = 1 << 53
LAST_TIME = 1 << 37
"""Beyond this, in the year 6325, a number is no time."""
_DECISION = TypeAdapter(contract.Decision)


class _Status(BaseModel, strict=True):
    revision: str | None = None
    problem: str | None = None
    restarts: int = Field(default=0, ge=0, lt=_LARGEST)


@dataclass
class _Followed:
    folder: str
    sandbox: str | None
    segment: str = ""
    offset: int = 0
    restarts: int = 0
    proxy_down: bool = False
    glimpse: tuple[int, int] | None = None


def spool_folder(claim: Claim) -> Path:
    return Path(claim.folder, "spool")


def gate_status(folder: str | Path) -> dict[str, Any]:
    """The gate faces the agent, so its files are trusted no more than a request. A broken one says nothing."""
    try:
        return _Status.model_validate_json(_read(f"{folder}/{contract.STATUS_FILE}", 0, _STATUS_BYTES)).model_dump()
    except ValueError:
        return _Status().model_dump()


def remove_entry(path: str | Path) -> None:
    """Whatever a gate has put under this name."""
    try:
        Path(path).unlink(missing_ok=True)
    except IsADirectoryError:
        with contextlib.suppress(RecursionError):
            shutil.rmtree(path, ignore_errors=True)


class Spools:
    """The place reached in each spool is stored in the transaction that stores its events."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._stored = journal.documents(_KIND)
        self._followed: dict[str, _Followed] = {}

    def follow(self, name: str, folder: Path, sandbox: str | None) -> None:
        if name not in self._followed:
            self._followed[name] = _Followed(str(folder), sandbox, *self._stored.pop(name, ()))

    def forget(self, name: str) -> None:
        """For a gate that has ended: take the rest of its spool."""
        while self.drain(name):
            pass
        self._journal.delete(_KIND, name)
        self._followed.pop(name, None)

    def poll(self, *, thorough: bool = False) -> None:
        """Drain the spools that look changed. That costs two stats each, so it can be done often."""
        for name, spool in self._followed.items():
            glimpse = _glimpse(spool)
            if thorough or glimpse != spool.glimpse:
                spool.glimpse = None if self.drain(name) else glimpse

    def drain(self, name: str) -> bool:
        """Take one batch, and return whether there may be more. Only the journal's own failure raises."""
        spool = self._followed.get(name)
        try:
            return spool is not None and os.path.isdir(spool.folder) and self._drain(name, spool)
        except JournalUnavailable:
            raise
        except Exception as error:
            log.warning("cannot read a gate's spool", sandbox=name, error=repr(error))
            return False

    def _drain(self, name: str, spool: _Followed) -> bool:
        self._notice_restarts(name, spool)
        segments = sorted(each.name for each in os.scandir(spool.folder) if _is_segment(each))
        for segment in segments:
            path = f"{spool.folder}/{segment}"
            offset = spool.offset if segment == spool.segment else 0
            data = _read(path, offset, _BATCH_BYTES)
            full = len(data) == _BATCH_BYTES
            # A line without its end is still being written, unless it fills the batch.
            if used := data.rfind(b"\n") + 1 or full * len(data):
                with self._journal.transaction():
                    for decision in _decisions(data[:used]):
                        self._record(name, spool, decision)
                    self._journal.put(_KIND, name, [segment, offset + used, spool.restarts, spool.proxy_down])
                spool.segment, spool.offset = segment, offset + used
            if full:
                return True
            if segment != segments[-1]:
                os.unlink(path)
            else:
                spool.segment, spool.offset = segment, offset + used
        return False

    def _record(self, name: str, spool: _Followed, decision: contract.Decision) -> None:
        kind, details = _event(decision)
        if spool.sandbox is None:
            details["run"] = name.partition(".")[2]
        self._journal.revise(f"{name}/{decision.id}", kind, decision.time, spool.sandbox, _GATE, details)

    def _notice_restarts(self, name: str, spool: _Followed) -> None:
        """The gate's first process restarts a proxy that dies. It is back once it names its settings again."""
        status = gate_status(spool.folder)
        restarts, serving = status["restarts"], bool(status["revision"])
        down = spool.proxy_down or restarts > spool.restarts
        if restarts == spool.restarts and not (down and serving):
            return
        drift = {"kind": "proxy", "field": "gate.proxy", "expected": "running", "found": "crashed"}
        with self._journal.transaction():
            if down and not spool.proxy_down:
                self._journal.record("drift.detected", sandbox=spool.sandbox, actor=_GATE, **drift)
            if down and serving:
                self._journal.record("drift.repaired", sandbox=spool.sandbox, actor=_GATE, **drift)
            self._journal.put(_KIND, name, [spool.segment, spool.offset, restarts, down and not serving])
        spool.restarts, spool.proxy_down = restarts, down and not serving


def _is_segment(entry: os.DirEntry[str]) -> bool:
    return entry.name.endswith(".jsonl") and entry.is_file(follow_symlinks=False)


def _event(decision: contract.Decision) -> tuple[str, dict[str, Any]]:
    if decision.via == "relay" and decision.allowed:
        # The host came to visit, so this is none of the agent's egress.
        return "port.unreachable", {"port": decision.port, "cause": decision.reason, "reason": decision.detail}
    details = {key: value for key, value in vars(decision).items() if key not in ("id", "time", "allowed")}
    details["bytes"] = decision.bytes_up + decision.bytes_down
    return "egress.allowed" if decision.allowed else "egress.denied", details


def _glimpse(spool: _Followed) -> tuple[int, int] | None:
    try:
        return os.stat(spool.folder).st_mtime_ns, os.stat(f"{spool.folder}/{spool.segment}").st_size
    except OSError:
        return None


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
