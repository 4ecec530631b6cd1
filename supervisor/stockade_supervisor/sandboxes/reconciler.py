"""Looks at one sandbox at a time, reading its state anew, and takes the step that it needs."""

import asyncio

import structlog

from stockade.errors import EngineUnavailable, StockadeError
from stockade.outcomes import State
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.journal import JournalUnavailable
from stockade_supervisor.journal.events import SUPERVISOR
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Clock, Records
from stockade_supervisor.sandboxes import steps
from stockade_supervisor.sandboxes.activity import Activity
from stockade_supervisor.sandboxes.claims import Claims
from stockade_supervisor.sandboxes.exits import Exits
from stockade_supervisor.sandboxes.expiry import Expiry
from stockade_supervisor.sandboxes.repairs import Repairs
from stockade_supervisor.tasks import Tasks

log = structlog.get_logger()
_RETRY_SECONDS = 2.0


class Reconciler:
    """Between `start` and `stop`, every change to a record and every deadline brings a look."""

    def __init__(
        self,
        backend: Backend,
        records: Records,
        claims: Claims,
        expiry: Expiry,
        exits: Exits,
        repairs: Repairs,
        activity: Activity,
        tasks: Tasks,
        clock: Clock,
    ) -> None:
        self._backend, self._records, self._claims = backend, records, claims
        self._expiry, self._exits, self._repairs = expiry, exits, repairs
        self._activity, self._tasks, self._clock = activity, tasks, clock
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._queued: dict[str, asyncio.Task[None]] = {}
        self._running = False

    def start(self) -> None:
        self._running = True
        self._records.on_change.append(self.wake)
        for record in self._records.all():
            self.wake(record.name)

    def stop(self) -> None:
        self._running = False
        self._records.on_change.remove(self.wake)
        for timer in self._timers.values():
            timer.cancel()

    def wake(self, name: str) -> asyncio.Task[None]:
        """Have the sandbox looked at soon. Calls before that look merge."""
        if name not in self._queued:
            self._queued[name] = self._tasks.spawn(self._reconcile(name), f"reconcile {name}")
        return self._queued[name]

    async def _reconcile(self, name: str) -> None:
        async with self._records.lock(name):
            del self._queued[name]
            again: float | None = self._clock() + _RETRY_SECONDS
            try:
                again = await self._pass(name)
            except StockadeError as error:
                if not isinstance(error, EngineUnavailable | JournalUnavailable):
                    log.warning("reconcile failed", sandbox=name, error=str(error))
                again = self._clock() + _RETRY_SECONDS
            finally:
                self._set_timer(name, again)

    async def _pass(self, name: str) -> float | None:
        """Return when to look again, beyond what the deadlines ask for. A changed record wakes the next pass."""
        record = self._records.get(name)
        if record is None:
            self._repairs.forget(name)
            return None
        if record.state is State.SET_ASIDE:
            # An on-demand sandbox without its data has ended since the backup, and nothing of it can be lost.
            if record.on_demand and not await self._backend.has_data(name):
                await self._claims.remove(self._records.insist(name, state=State.EXPIRED), SUPERVISOR)
            return None
        if record.on_demand and _is_over(record, self._clock()):
            await self._claims.remove(record, SUPERVISOR)
            return None
        step = self._due(record)
        if step is None and record.leased:
            began = self._clock()
            seen = await self._backend.observe(record)
            # The deadline may have come during the look, and a gate that kept it has not drifted.
            step = self._due(record) or steps.step_for(record, seen, began)
            if isinstance(step, steps.Mend):
                return await self._repairs.mend(record, seen)
        if step:
            return await self._take(record, step)
        self._repairs.in_order(name)
        return record.deadline if record.on_demand and record.state is State.QUARANTINED else None

    def _due(self, record: Record) -> steps.Step | None:
        return steps.due_step(record, self._activity.last(record), self._clock())

    async def _take(self, record: Record, step: steps.Step) -> float | None:
        match step:
            case steps.Expire():
                await self._expiry.expire(record)
            case steps.Warn():
                self._expiry.warn(record)
            case steps.Terminate():
                await self._expiry.terminate(record)
            case steps.EndIdle():
                await self._expiry.end_idle(record)
            case steps.Exited(ended):
                await self._exits.record(record, ended)
            case steps.Restart():
                await self._repairs.restart(record)
            case steps.Halt(drift):
                await self._repairs.halt(record, drift)
            case steps.Quarantine(drift):
                await self._repairs.lost_data(record, drift)
            case steps.Wait(until):
                return until
        return None

    def _set_timer(self, name: str, again: float | None) -> None:
        record, now, times = self._records.get(name), self._clock(), []
        if record and record.state is not State.SET_ASIDE:
            times = [when for when, _ in steps.timed_steps(record, self._activity.last(record))]
        if again is not None:
            # A step that is overdue has just failed, and waits for the retry like the rest.
            times = [again, *(when for when in times if when > now)]
        if timer := self._timers.pop(name, None):
            timer.cancel()
        if times and self._running:
            self._timers[name] = asyncio.get_running_loop().call_later(min(times) - now, self.wake, name)


def _is_over(record: Record, now: float) -> bool:
    """Whoever creates an on-demand sandbox holds its lock until it is leased, so one that is not was abandoned."""
    if record.state is State.QUARANTINED:
        return now >= record.deadline
    return record.state is State.EXPIRED or not record.leased
