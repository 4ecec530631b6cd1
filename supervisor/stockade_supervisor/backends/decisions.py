"""Moves each gate's decisions into the journal, exactly once."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import structlog
from pydantic import BaseModel, Field

from stockade.errors import StockadeError
from stockade_egress import contract
from stockade_supervisor.journal import Journal, JournalUnavailable

log = structlog.get_logger()
_KIND = "spool"
_GATE = "gate"
_POLL_SECONDS = 0.5
_RETRY_SECONDS = 5.0

Cursor = tuple[str, int]
"""A place among a gate's decisions. Only that gate's backend reads it."""


class Batch(NamedTuple):
    """Some of a gate's decisions, and the place after them."""

    decisions: list[contract.Decision]
    end: Cursor
    more: bool = False
    """Others are left for the next call."""


class ProxyStatus(BaseModel, strict=True):
    """What a gate says of its proxy."""

    revision: str | None = None
    problem: str | None = None
    restarts: int = Field(default=0, ge=0, lt=1 << 53)


class DecisionSource(Protocol):
    """How a gate is heard. It faces the agent, so it is trusted no more than a request."""

    def stamp(self, after: Cursor) -> object:
        """A value that changes whenever there may be news. It is cheap, and is asked for often."""

    def decisions(self, after: Cursor) -> Iterator[Batch]:
        """Those that follow, oldest first. Asking for the next batch lets the last one be dropped."""

    def status(self) -> ProxyStatus:
        """A gate whose word is broken says nothing."""


@dataclass
class _Followed:
    gate: DecisionSource
    sandbox: str | None
    run: str
    cursor: Cursor
    restarts: int
    proxy_down: bool
    stamp: object = None


class DecisionLog:
    """The place reached with each gate is stored in the transaction that stores its events."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._stored = journal.documents(_KIND)
        self._followed: dict[str, _Followed] = {}

    def follow(self, name: str, gate: DecisionSource, sandbox: str | None, run: str | None = None) -> None:
        """`sandbox` is None for a run's gate. Its name ends in the run's id, unless `run` gives that."""
        if name not in self._followed:
            segment, offset, restarts, proxy_down = self._stored.pop(name, ("", 0, 0, False))
            run = run or name.partition(".")[2]
            self._followed[name] = _Followed(gate, sandbox, run, (segment, offset), restarts, proxy_down)

    def forget(self, name: str) -> None:
        """For a gate that has ended: take the rest of its decisions."""
        while self.drain(name):
            pass
        self._journal.delete(_KIND, name)
        self._followed.pop(name, None)

    async def poll_for_ever(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                self.poll()
            except (StockadeError, OSError) as error:
                log.warning("cannot take the gates' events", error=str(error))
                await asyncio.sleep(_RETRY_SECONDS)

    def catch_up(self) -> None:
        """For a reader: what a gate has just decided belongs in the answer, but a full disk must not hide the rest."""
        with contextlib.suppress(JournalUnavailable):
            self.poll()

    def poll(self) -> None:
        """Drain the gates that may have news."""
        for name, followed in self._followed.items():
            if (stamp := followed.gate.stamp(followed.cursor)) != followed.stamp:
                followed.stamp = None if self.drain(name) else stamp

    def drain(self, name: str) -> bool:
        """Take what is at hand, and return whether there may be more. Only the journal's own failure raises."""
        try:
            return name in self._followed and self._drain(name, self._followed[name])
        except JournalUnavailable:
            raise
        except Exception as error:
            log.warning("cannot read a gate's spool", sandbox=name, error=repr(error))
            return False

    def _drain(self, name: str, followed: _Followed) -> bool:
        self._notice_restarts(name, followed)
        more = False
        for batch in followed.gate.decisions(followed.cursor):
            if batch.decisions:
                with self._journal.transaction():
                    for decision in batch.decisions:
                        self._record(name, followed, decision)
                    self._journal.put(_KIND, name, [*batch.end, followed.restarts, followed.proxy_down])
            followed.cursor, more = batch.end, batch.more
        return more

    def _record(self, name: str, followed: _Followed, decision: contract.Decision) -> None:
        kind, details = _event(decision)
        if followed.sandbox is None:
            details["run"] = followed.run
        self._journal.revise(f"{name}/{decision.id}", kind, decision.time, followed.sandbox, _GATE, details)

    def _notice_restarts(self, name: str, followed: _Followed) -> None:
        """The gate's first process restarts a proxy that dies. It is back once it names its settings again."""
        status = followed.gate.status()
        restarts, serving = status.restarts, bool(status.revision)
        down = followed.proxy_down or restarts > followed.restarts
        if restarts == followed.restarts and not (down and serving):
            return
        drift = {"kind": "proxy", "field": "gate.proxy", "expected": "running", "found": "crashed"}
        with self._journal.transaction():
            if down and not followed.proxy_down:
                self._journal.record("drift.detected", sandbox=followed.sandbox, actor=_GATE, **drift)
            if down and serving:
                self._journal.record("drift.repaired", sandbox=followed.sandbox, actor=_GATE, **drift)
            self._journal.put(_KIND, name, [*followed.cursor, restarts, down and not serving])
        followed.restarts, followed.proxy_down = restarts, down and not serving


def _event(decision: contract.Decision) -> tuple[str, dict[str, Any]]:
    if decision.via == "relay" and decision.allowed:
        # The host came to visit, so this is none of the agent's egress.
        return "port.unreachable", {"port": decision.port, "cause": decision.reason, "reason": decision.detail}
    details = {key: value for key, value in vars(decision).items() if key not in ("id", "time", "allowed")}
    details["bytes"] = decision.bytes_up + decision.bytes_down
    return "egress.allowed" if decision.allowed else "egress.denied", details
