"""Records drift once, mends it with back-off, and quarantines what cannot be mended."""

import time
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from stockade.errors import EngineUnavailable, StockadeError
from stockade.outcomes import State
from stockade_supervisor.backends.docker.sandboxes.converge import converge
from stockade_supervisor.backends.docker.sandboxes.drift import Drift, compare, unenforced_limits
from stockade_supervisor.backends.docker.sandboxes.halting import halt
from stockade_supervisor.backends.docker.sandboxes.observation import Observation, observe
from stockade_supervisor.backends.docker.sandboxes.obstacles import Lost
from stockade_supervisor.records.store import Note, Record
from stockade_supervisor.sandboxes.steps import grace
from stockade_supervisor.services import Services

ATTEMPTS = 4
"""Failed repairs in a row, 1, 2 and 4 seconds apart, before the sandbox is quarantined."""
FREE_REPAIRS = 5
"""Repairs of one field in a minute. Beyond that something is undoing them, and they slow down."""
LONGEST_PAUSE = 16.0


def pause_after(repairs: int) -> float:
    """Seconds until the next repair, after so many of one field within a minute."""
    return min(2.0 ** (repairs - FREE_REPAIRS - 1), LONGEST_PAUSE) if repairs > FREE_REPAIRS else 0.0


def drift_notes(action: str, drifts: Sequence[Drift]) -> list[Note]:
    return [Note(f"drift.{action}", drift._asdict()) for drift in drifts]


@dataclass
class _Case:
    reported: list[Drift] = field(default_factory=list)
    failures: int = 0
    not_before: float = 0.0
    repairs: deque[tuple[float, str]] = field(default_factory=lambda: deque(maxlen=100))


class Repairs:
    """Callers hold the sandbox's lock."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._cases: defaultdict[str, _Case] = defaultdict(_Case)

    def in_order(self, name: str) -> None:
        if case := self._cases.get(name):
            case.reported, case.failures = [], 0

    def forget(self, name: str) -> None:
        self._cases.pop(name, None)

    async def mend(self, record: Record, drifts: Sequence[Drift], seen: Observation) -> float | None:
        """Return when to look again, if the drift is still there."""
        case = self._cases[record.name]
        self.detected(record, drifts)
        if self._services.config.drift == "report":
            return None
        if time.time() < case.not_before:
            return case.not_before
        try:
            record = await self._restore(record, seen)
            left = compare(record, await observe(self._services, record))
        except EngineUnavailable:
            raise
        except StockadeError as error:
            case.failures += ATTEMPTS if isinstance(error, Lost) else 0
            return await self._failed(self._services.records.require(record.name), case, drifts, str(error))
        # An agent that has exited again since is the next pass's business.
        stubborn = [drift for drift in left if drift in drifts and drift.field != "agent.state"]
        self._repaired(record, case, [drift for drift in drifts if drift not in stubborn])
        if stubborn:
            case.reported = stubborn
            return await self._failed(record, case, stubborn, f"{stubborn[0].field} did not change.")
        self.in_order(record.name)
        return None

    async def _restore(self, record: Record, seen: Observation) -> Record:
        """`converge` goes by what Docker shows. What only the host shows is mended first."""
        services = self._services
        if seen.keys_lost:
            services.vault.restore(record.name)
            # Only a gate that starts mounts the new folder. Without the keys it is not started.
            await halt(services, record, grace(record.spec))
            return await converge(services, record)
        for role, planned in record.plan().containers.items():
            if any(unenforced_limits(role, planned, seen)):
                await services.engine.containers.set_limits(str(record.container_id(role)), planned)
        return await converge(services, record, seen)

    def detected(self, record: Record, drifts: Sequence[Drift]) -> None:
        case = self._cases[record.name]
        new = [drift for drift in drifts if drift not in case.reported]
        self._services.records.report(record.name, *drift_notes("detected", new))
        case.reported = list(drifts)

    async def quarantine(self, record: Record, drifts: Sequence[Drift], why: str) -> None:
        self.detected(record, drifts)
        try:
            await halt(self._services, record)
        finally:
            notes = (*drift_notes("quarantined", drifts), Note("sandbox.quarantined", {"reason": why}))
            self._services.records.insist(record.name, *notes, state=State.QUARANTINED, cause=why)
            self.forget(record.name)

    def _repaired(self, record: Record, case: _Case, drifts: Sequence[Drift]) -> None:
        now = time.time()
        case.repairs.extend((now, field) for field in {drift.field for drift in drifts})
        recent = [name for when, name in case.repairs if when > now - 60]
        case.not_before = now + pause_after(max((recent.count(drift.field) for drift in drifts), default=0))
        self._services.records.report(record.name, *drift_notes("repaired", drifts))

    async def _failed(self, record: Record, case: _Case, drifts: Sequence[Drift], why: str) -> float | None:
        if time.time() >= record.deadline:
            # The deadline has cut the repair short, and the expiry is due.
            return time.time()
        case.failures += 1
        if case.failures >= ATTEMPTS:
            await self.quarantine(record, drifts, f"Could not be mended: {why}")
            return None
        self._services.records.report(record.name, Note("drift.repair_failed", {"reason": why}))
        case.not_before = time.time() + 2.0 ** (case.failures - 1)
        return case.not_before
