"""Records drift once, mends it with back-off, and quarantines what cannot be mended."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from stockade.errors import EngineUnavailable, StockadeError
from stockade.outcomes import State
from stockade_supervisor.backends.base import Backend, Lost
from stockade_supervisor.backends.status import AGENT_STATE, Drift, Kind, Status
from stockade_supervisor.journal.events import SUPERVISOR
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Clock, Note, Records
from stockade_supervisor.sandboxes.rows import started
from stockade_supervisor.sandboxes.steps import grace
from stockade_supervisor.vault import Vault

ATTEMPTS = 4
"""Failed repairs in a row, 1, 2 and 4 seconds apart, before the sandbox is quarantined."""
FREE_REPAIRS = 5
"""Repairs of one field in a minute. Beyond that something is undoing them, and they slow down."""
LONGEST_PAUSE = 16.0


def pause_after(repairs: int) -> float:
    """Seconds until the next repair, after so many of one field within a minute."""
    return min(2.0 ** (repairs - FREE_REPAIRS - 1), LONGEST_PAUSE) if repairs > FREE_REPAIRS else 0.0


def _notes(action: str, drifts: Sequence[Drift]) -> list[Note]:
    return [Note(f"drift.{action}", drift._asdict()) for drift in drifts]


@dataclass
class _Case:
    reported: list[Drift] = field(default_factory=list)
    failures: int = 0
    not_before: float = 0.0
    repairs: deque[tuple[float, str]] = field(default_factory=lambda: deque(maxlen=100))


class Repairs:
    """Callers hold the sandbox's lock."""

    def __init__(self, backend: Backend, records: Records, vault: Vault, clock: Clock, *, report_only: bool) -> None:
        self._backend, self._records, self._vault, self._clock = backend, records, vault, clock
        self._report_only = report_only
        self._cases: defaultdict[str, _Case] = defaultdict(_Case)

    def in_order(self, name: str) -> None:
        """It matches its plan, so its next drift is news."""
        if case := self._cases.get(name):
            case.reported, case.failures = [], 0

    def forget(self, name: str) -> None:
        self._cases.pop(name, None)

    async def mend(self, record: Record, seen: Status) -> float | None:
        """Return when to look again, if the drift is still there."""
        case, drifts = self._cases[record.name], seen.drifts
        self._detected(record, drifts)
        if self._report_only:
            return None
        if self._clock() < case.not_before:
            return case.not_before
        try:
            record = await self._restore(record, seen)
            left = (await self._backend.observe(record)).drifts
        except EngineUnavailable:
            raise
        except StockadeError as error:
            case.failures += ATTEMPTS if isinstance(error, Lost) else 0
            return await self._failed(self._records.require(record.name), case, drifts, str(error))
        # An agent that has exited again since is the next pass's business.
        stubborn = [drift for drift in left if drift in drifts and drift.field != AGENT_STATE]
        self._repaired(record, case, [drift for drift in drifts if drift not in stubborn])
        if stubborn:
            case.reported = stubborn
            return await self._failed(record, case, stubborn, f"{stubborn[0].field} did not change.")
        self.in_order(record.name)
        return None

    async def restart(self, record: Record) -> None:
        """Start an agent that has failed again, or quarantine it."""
        try:
            record = await self._backend.converge(record)
        except EngineUnavailable:
            raise
        except StockadeError as error:
            if self._clock() < record.deadline:
                await self._quarantine(record, [], f"Could not be restarted: {error}")
        else:
            self._records.insist(record.name, started(record, SUPERVISOR), restart_at=None)

    async def halt(self, record: Record, drift: Drift) -> None:
        """End one that runs and should not, also where drift is only reported."""
        self._detected(record, [drift])
        await self._backend.halt(record)
        self._records.report(record.name, *_notes("repaired", [drift]))
        self.in_order(record.name)

    async def lost_data(self, record: Record, drift: Drift) -> None:
        if self._report_only:
            self._detected(record, [drift])
        else:
            await self._quarantine(record, [drift], "Its data volume is gone.")

    async def _restore(self, record: Record, seen: Status) -> Record:
        if seen.drift(Kind.LOST_KEYS):
            self._vault.restore(record.name)
            # Only a gate that starts finds the keys again. Without them it is not started.
            await self._backend.halt(record, grace(record.spec))
            seen = await self._backend.observe(record)
        return await self._backend.converge(record, seen)

    def _detected(self, record: Record, drifts: Sequence[Drift]) -> None:
        case = self._cases[record.name]
        new = [drift for drift in drifts if drift not in case.reported]
        self._records.report(record.name, *_notes("detected", new))
        case.reported = list(drifts)

    async def _quarantine(self, record: Record, drifts: Sequence[Drift], why: str) -> None:
        self._detected(record, drifts)
        try:
            await self._backend.halt(record)
        finally:
            notes = (*_notes("quarantined", drifts), Note("sandbox.quarantined", {"reason": why}))
            self._records.insist(record.name, *notes, state=State.QUARANTINED, cause=why)
            self.forget(record.name)

    def _repaired(self, record: Record, case: _Case, drifts: Sequence[Drift]) -> None:
        now = self._clock()
        case.repairs.extend((now, field) for field in {drift.field for drift in drifts})
        recent = [name for when, name in case.repairs if when > now - 60]
        case.not_before = now + pause_after(max((recent.count(drift.field) for drift in drifts), default=0))
        self._records.report(record.name, *_notes("repaired", drifts))

    async def _failed(self, record: Record, case: _Case, drifts: Sequence[Drift], why: str) -> float | None:
        if self._clock() >= record.deadline:
            # The deadline has cut the repair short, and the expiry is due.
            return self._clock()
        case.failures += 1
        if case.failures >= ATTEMPTS:
            await self._quarantine(record, drifts, f"Could not be mended: {why}")
            return None
        self._records.report(record.name, Note("drift.repair_failed", {"reason": why}))
        case.not_before = self._clock() + 2.0 ** (case.failures - 1)
        return case.not_before
