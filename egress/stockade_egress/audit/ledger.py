"""Records each decision once, and sums floods of refusals so that they cannot fill the spool."""

import itertools
import os
import time
from collections.abc import Callable

from stockade_egress.audit.spool import Spool
from stockade_egress.contract import Decision, Reason, Target
from stockade_egress.limits import Limits
from stockade_egress.refusals import Refusal

NOWHERE = Target("", 0)


class Ledger:
    """Writes decisions to the spool. An update that finds no room waits in memory until `flush`."""

    def __init__(self, spool: Spool, limits: Limits, clock: Callable[[], float] = time.monotonic) -> None:
        self._spool = spool
        self._limits = limits
        self._clock = clock
        self._prefix = os.urandom(12).hex()
        self._numbers = itertools.count()
        self._unwritten: dict[str, Decision] = {}
        self._floods: dict[tuple[object, ...], Decision] = {}
        self._quiet_until: dict[tuple[int, Reason | None], float] = {}
        self._singles = 0
        self._window_end = 0.0

    @property
    def settled(self) -> bool:
        return not self._unwritten and not self._floods

    def draft(self, via: str, target: Target = NOWHERE) -> Decision:
        """A decision that is not yet made or written."""
        return Decision(f"{self._prefix}-{next(self._numbers)}", time.time(), False, *target, via=via)

    def require_room(self) -> None:
        if not self._spool.has_room():
            raise _no_room()

    def admit(self, decision: Decision) -> None:
        """Record that traffic is about to pass. What cannot be recorded does not pass."""
        decision.allowed = decision.open = True
        if not self._spool.append(decision.to_json()):
            decision.allowed = decision.open = False
            raise _no_room()

    def update(self, decision: Decision) -> None:
        """Write the decision's present state, now or as soon as there is room."""
        if self._spool.append(decision.to_json()):
            self._unwritten.pop(decision.id, None)
        else:
            self._unwritten[decision.id] = decision

    def refuse(self, decision: Decision) -> None:
        """Record a request that moved no bytes: by itself while such are few, else as part of a sum."""
        self._roll_window()
        if self._singles < self._limits.flood_singles:
            self._singles += 1
            self.update(decision)
            return
        kind = (decision.allowed, decision.reason, decision.via)
        key = (*kind, decision.host, decision.port)
        if key not in self._floods and len(self._floods) >= self._limits.flood_names:
            decision.host, decision.port, decision.rule, decision.detail = "*", 0, None, None
            key = (*kind, "*", 0)
        if flood := self._floods.get(key):
            flood.count += 1
            self._unwritten[flood.id] = flood
        else:
            decision.open = True
            self._floods[key] = decision
            self.update(decision)

    def remind(self, decision: Decision) -> None:
        """Record a published port's fault, unless that was done lately: browsers and monitors ask without end."""
        key, now = (decision.port, decision.reason), self._clock()
        if now >= self._quiet_until.get(key, now) and self._spool.append(decision.to_json()):
            self._quiet_until[key] = now + self._limits.reminder

    def flush(self) -> None:
        for decision in list(self._unwritten.values()):
            if not self._spool.append(decision.to_json()):
                return
            del self._unwritten[decision.id]
        if self._clock() >= self._window_end:
            self._end_floods()

    def close(self) -> None:
        self._end_floods()
        self.flush()
        self._spool.close()

    def _roll_window(self) -> None:
        if self._clock() < self._window_end:
            return
        self.flush()
        # While nothing can be written the window stays, so that the backlog in memory is bounded.
        if not self._unwritten:
            self._singles = 0
            self._window_end = self._clock() + self._limits.flood_window

    def _end_floods(self) -> None:
        for flood in self._floods.values():
            flood.open = False
            self.update(flood)
        self._floods.clear()


def _no_room() -> Refusal:
    message = "The gate cannot record this request. Check the host's disk, and that the supervisor runs."
    return Refusal(Reason.SPOOL_FULL, message)
