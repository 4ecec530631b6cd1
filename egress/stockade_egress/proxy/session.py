"""One accepted connection: what permits it, what it has moved, and the decision that it owes the ledger."""

import asyncio
from typing import NamedTuple

from stockade_egress.audit.ledger import Ledger
from stockade_egress.contract import Decision, Reason
from stockade_egress.net.link import Link
from stockade_egress.proxy.rules import Grant
from stockade_egress.refusals import Refusal


class Door(NamedTuple):
    """A listener: where it is, whom it lets in, and for a relay where it leads."""

    via: str
    address: str
    port: int
    peer: str
    leads_to: tuple[str, int] | None = None


class Session:
    """What the gate needs to judge an open connection again, to find it idle and to report its bytes."""

    task: "asyncio.Task[None]"

    def __init__(self, door: Door, client: Link, ledger: Ledger, now: float) -> None:
        self.door = door
        self.client = client
        self.grant: Grant | None = None
        self.decision: Decision | None = None
        self.active_at = now
        self.is_drill = False
        """The request is one of `stockade verify`. Its refusal is not recorded, or it would raise an alarm."""
        self.is_relayed = False
        """A visitor has reached the agent's server. One who finds none does not make the sandbox busy."""
        self._ledger = ledger
        self._moved = 0
        self._reported_at = now
        self._start = (0, 0)
        self._cut_for: Reason | None = None

    def count_from_here(self, unread: int = 0) -> None:
        """`unread` bytes have arrived already, and belong to what is counted."""
        self._start = (self.client.received - unread, self.client.sent)

    def begin(self, via: str) -> Decision:
        self.decision = self._ledger.draft(via)
        return self.decision

    def settle(self, refusal: Refusal | None = None, *, unread: int = 0) -> None:
        """Write the last word on the present request, if any. `unread` bytes belong to the next."""
        decision = self.decision or (self.begin(self.door.via) if refusal else None)
        self.decision = None
        if decision is None:
            return
        decision.reason = refusal.reason if refusal else self._cut_for
        decision.detail = refusal.detail if refusal else None
        if decision.open:
            decision.open = False
            self._count(decision)
            decision.bytes_up -= unread
            self._ledger.update(decision)
        elif decision.rule or not self.is_drill:
            decision.allowed = decision.rule is not None and not (refusal and refusal.is_denial)
            self._ledger.refuse(decision)

    def has_moved(self, now: float) -> bool:
        """Whether bytes went either way since the last call."""
        moved, self._moved = self._moved, self.client.received + self.client.sent
        if moved != self._moved:
            self.active_at = now
        return moved != self._moved

    def report_progress(self, now: float, interval: float) -> None:
        if self.decision and self.decision.open and self._reported_at < min(self.active_at, now - interval):
            self._reported_at = now
            self._count(self.decision)
            self._ledger.update(self.decision)

    def cut(self, reason: Reason | None) -> None:
        self._cut_for = reason
        self.task.cancel()

    def _count(self, decision: Decision) -> None:
        decision.bytes_up = self.client.received - self._start[0]
        decision.bytes_down = self.client.sent - self._start[1]
