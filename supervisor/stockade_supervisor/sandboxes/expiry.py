"""Ends a sandbox at its deadline, or when it is idle."""

import asyncio
import contextlib

from stockade.errors import EngineUnavailable, Unavailable
from stockade.outcomes import State
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.journal.queries import iso
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Clock, Note, Records
from stockade_supervisor.sandboxes.steps import grace
from stockade_supervisor.tasks import cancel

TTL, IDLE = "ttl", "idle"
_GLANCE_SECONDS = 0.1
_LAG_SECONDS = 3.0
CROWD = 8
_SECONDS_FOR_A_GATE = 0.03
LONGEST_HEAD_START = 3.0


class Expiry:
    """Callers hold the sandbox's lock. A full disk holds none of this up."""

    def __init__(self, backend: Backend, records: Records, clock: Clock) -> None:
        self._backend, self._records, self._clock = backend, records, clock
        self._expiring = 0

    def warn(self, record: Record) -> None:
        details = {"expires_at": iso(record.deadline), "seconds_left": round(record.deadline - self._clock(), 1)}
        self._records.insist(record.name, Note("ttl.warning", details), warned=True)

    async def terminate(self, record: Record) -> None:
        note = Note("ttl.terminating", {"expires_at": iso(record.deadline)})
        self._records.insist(record.name, note, ending=True, paused=False)
        await self._backend.terminate(record)

    async def end_idle(self, record: Record) -> None:
        """Bring the deadline forward, so that the sandbox ends as any other does."""
        deadline = min(record.deadline, self._clock() + grace(record.spec))
        record = self._records.insist(record.name, deadline=deadline, cause=IDLE, ending=True)
        # On a full disk the gate keeps its later deadline, and the supervisor's timer has to do.
        with contextlib.suppress(Unavailable):
            await self._backend.gate(record).set_deadline(deadline)
        await self.terminate(record)

    async def expire(self, record: Record) -> None:
        """The gate has normally ended the agent already. This sees to a paused one, and records the expiry.

        When many end at once, a backend's API takes long to notice. The record then goes by `is_gone`.
        """
        # A look that comes late cannot tell since when the agent has been gone.
        too_late = self._clock() > record.deadline + _LAG_SECONDS and self._backend.is_gone(record)
        halting = asyncio.create_task(self._halted_at(record), name=f"halt {record.name}")
        self._expiring += 1
        try:
            gone = None
            while not (await asyncio.wait([halting], timeout=_GLANCE_SECONDS))[0]:
                if gone is None and not too_late and self._backend.is_gone(record):
                    gone = self._clock()
                if gone and self._clock() > gone + _LAG_SECONDS:
                    self._record(record, gone)
                    await halting
                    return
            self._record(record, halting.result())
        finally:
            self._expiring -= 1
            await cancel(halting)

    async def _leave_to_the_gates(self, record: Record) -> None:
        """When many end at once, calls to the backend would take the CPU that the gates need to end their agents."""
        while not record.paused:
            head_start = min((self._expiring - CROWD) * _SECONDS_FOR_A_GATE, LONGEST_HEAD_START)
            if not 0 <= (waited := self._clock() - record.deadline) < head_start:
                return
            await asyncio.sleep(max(head_start - waited, _SECONDS_FOR_A_GATE))

    async def _halted_at(self, record: Record) -> float:
        await self._leave_to_the_gates(record)
        with contextlib.suppress(EngineUnavailable):
            return await self._backend.halt(record) or record.deadline
        return record.deadline

    def _record(self, record: Record, ended: float) -> None:
        cause = IDLE if record.cause == IDLE else TTL
        lateness = max(ended - record.deadline, 0) if record.running else 0
        details = {"cause": cause, "deadline": iso(record.deadline), "lateness": round(lateness, 3)}
        self._records.insist(record.name, Note("ttl.expired", details), state=State.EXPIRED, cause=cause)
