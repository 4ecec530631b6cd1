"""Looks at one sandbox at a time, reading its state anew, and takes the step that it needs."""

import asyncio
import contextlib
import time
from datetime import UTC, datetime

import structlog
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.asyncio import AsyncIOScheduler

from stockade.errors import EngineUnavailable, StockadeError
from stockade.outcomes import State
from stockade_supervisor.backends.docker.network import gate
from stockade_supervisor.backends.docker.sandboxes.converge import converge
from stockade_supervisor.backends.docker.sandboxes.halting import halt
from stockade_supervisor.backends.docker.sandboxes.observation import observe
from stockade_supervisor.backends.docker.sandboxes.strays import Strays
from stockade_supervisor.journal import JournalUnavailable
from stockade_supervisor.journal.events import SUPERVISOR
from stockade_supervisor.records.store import Record
from stockade_supervisor.sandboxes import claims, expiry, steps
from stockade_supervisor.sandboxes.leases import started
from stockade_supervisor.sandboxes.repairs import Repairs, drift_notes
from stockade_supervisor.services import Services

log = structlog.get_logger()
_RETRY_SECONDS = 2.0


class Reconciler:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._repairs = Repairs(services)
        self.strays = Strays(services)
        # By default APScheduler drops a job that is late, or whose last run it has not yet crossed off.
        self._timers = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None, "max_instances": 100})
        self._queued: dict[str, asyncio.Task[None]] = {}
        self._agent_pids: dict[str, int] = {}
        self.busy: dict[str, int] = {}
        """Commands under way, by sandbox. One that has any is not idle."""

    def start(self) -> None:
        self._timers.start()
        self._services.records.on_change.append(self.wake)
        for record in self._services.records.all():
            self.wake(record.name)

    def stop(self) -> None:
        self._services.records.on_change.remove(self.wake)
        self._timers.shutdown(wait=False)

    def wake(self, name: str) -> asyncio.Task[None]:
        """Have the sandbox looked at soon. Calls before that look merge."""
        if name not in self._queued:
            self._queued[name] = self._services.tasks.spawn(self._reconcile(name), f"reconcile {name}")
        return self._queued[name]

    async def _reconcile(self, name: str) -> None:
        async with self._services.records.lock(name):
            del self._queued[name]
            again: float | None = time.time() + _RETRY_SECONDS
            try:
                again = await self._pass(name)
            except StockadeError as error:
                if not isinstance(error, EngineUnavailable | JournalUnavailable):
                    log.warning("reconcile failed", sandbox=name, error=str(error))
                again = time.time() + _RETRY_SECONDS
            finally:
                self._set_timer(name, again)

    async def _pass(self, name: str) -> float | None:
        """Return when to look again, beyond what the deadlines ask for. A changed record wakes the next pass."""
        services = self._services
        record = services.records.get(name)
        if record is None:
            self._repairs.forget(name)
            self._agent_pids.pop(name, None)
            return None
        if record.state is State.SET_ASIDE:
            await self._forget_if_gone(record)
            return None
        if record.on_demand and _is_over(record):
            await claims.sweep(services, record, SUPERVISOR)
            return None
        step = steps.due_step(record, self._last_activity(record), time.time())
        if step is None and record.leased:
            began = time.time()
            seen = await observe(services, record)
            self._agent_pids[name] = seen.agent.pid if seen.agent else 0
            # The deadline may have come while Docker was asked, and a gate that kept it has not drifted.
            step = steps.due_step(record, self._last_activity(record), time.time())
            step = step or steps.step_for(record, seen, began)
            if isinstance(step, steps.Mend):
                await self.strays.clear_beside(record)
                return await self._repairs.mend(record, step.drifts, seen)
        if step:
            return await self._take(record, step)
        self._repairs.in_order(name)
        return record.deadline if record.on_demand and record.state is State.QUARANTINED else None

    async def _forget_if_gone(self, record: Record) -> None:
        """An on-demand sandbox without its volume has ended since the backup, and nothing of it can be lost."""
        services = self._services
        if record.on_demand and not await services.engine.volumes.inspect(record.claim.docker_name("data")):
            await claims.sweep(services, services.records.insist(record.name, state=State.EXPIRED), SUPERVISOR)

    async def _take(self, record: Record, step: steps.Step) -> float | None:
        services = self._services
        match step:
            case steps.Expire():
                await expiry.expire(services, record, self._agent_pids.get(record.name))
            case steps.Warn():
                expiry.warn(services, record)
            case steps.Terminate():
                await expiry.terminate(services, record)
            case steps.EndIdle():
                await expiry.end_idle(services, record)
            case steps.Exited(agent):
                await expiry.exited(services, record, agent)
            case steps.Restart():
                await self._restart(record)
            case steps.Halt(drift):
                self._repairs.detected(record, [drift])
                await halt(services, record)
                services.records.report(record.name, *drift_notes("repaired", [drift]))
                self._repairs.in_order(record.name)
            case steps.Quarantine(drift) if services.config.drift == "report":
                self._repairs.detected(record, [drift])
            case steps.Quarantine(drift):
                await self._repairs.quarantine(record, [drift], "Its data volume is gone.")
            case steps.Wait(until):
                return until
        return None

    async def _restart(self, record: Record) -> None:
        try:
            record = await converge(self._services, record)
        except EngineUnavailable:
            raise
        except StockadeError as error:
            if time.time() < record.deadline:
                await self._repairs.quarantine(record, [], f"Could not be restarted: {error}")
        else:
            self._services.records.insist(record.name, started(record, SUPERVISOR), restart_at=None)

    def _last_activity(self, record: Record) -> float:
        if not (record.admitted and record.spec.idle_timeout):
            return 0.0
        return time.time() if self.busy.get(record.name) else gate.last_activity(record.claim)

    def _set_timer(self, name: str, again: float | None) -> None:
        record = self._services.records.get(name)
        times = []
        if record and record.state is not State.SET_ASIDE:
            times = [when for when, _ in steps.timed_steps(record, self._last_activity(record))]
        if again is not None:
            # A step that is overdue has just failed, and waits for the retry like the rest.
            times = [again, *(when for when in times if when > time.time())]
        if times and self._timers.running:
            when = datetime.fromtimestamp(min(times), UTC)
            self._timers.add_job(self._ring, "date", (name,), id=name, run_date=when, replace_existing=True)
        else:
            with contextlib.suppress(JobLookupError):
                self._timers.remove_job(name)

    async def _ring(self, name: str) -> None:
        self.wake(name)


def _is_over(record: Record) -> bool:
    """Whoever creates an on-demand sandbox holds its lock until it is leased, so one that is not was abandoned."""
    if record.state is State.QUARANTINED:
        return time.time() >= record.deadline
    return record.state is State.EXPIRED or not record.leased
