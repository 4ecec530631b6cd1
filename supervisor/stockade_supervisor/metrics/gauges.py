"""The present state of the supervisor and its sandboxes, from memory."""

from collections import Counter
from collections.abc import Iterator

from stockade.outcomes import State
from stockade.plan.profile import PROFILES
from stockade_supervisor.backends.docker.usage import Usage
from stockade_supervisor.daemon.wiring import Parts
from stockade_supervisor.metrics.counters import Series, Values, series
from stockade_supervisor.records.store import Record
from stockade_supervisor.sandboxes.rows import shown_state


def gauged(parts: Parts, now: float) -> Values:
    services, pending = parts.services, parts.road.clearance.approvals.pending()
    records = services.records.all()
    states = Counter(map(shown_state, records))
    values: Values = {series("sandboxes", state=state): states[state] for state in State}
    values |= {
        series("approvals_pending"): len(pending),
        series("approval_wait_seconds"): max((now - each.asked_at for each in pending), default=0),
        series("run_queue_length"): services.run_queue.waiting,
        series("runs_admitted"): services.run_queue.admitted,
        series("output_backlog_bytes"): parts.road.output_budget.used,
        series("engine_up"): services.engine.up,
        series("journal_up"): services.journal.problem is None,
        series("last_reconcile_timestamp_seconds"): parts.watcher.last_sweep,
        series("reconcile_duration_seconds"): parts.watcher.sweep_seconds,
        series("reconcile_interval_seconds"): services.config.sweep_interval,
    }
    for disk, (size, free) in parts.usage.disks.items():
        values |= {series("disk_size_bytes", disk=disk): size, series("disk_free_bytes", disk=disk): free}
    for record in records:
        values.update(_of_sandbox(record, parts.usage.of(record)))
    return values


def _of_sandbox(record: Record, usage: Usage) -> Iterator[tuple[Series, float]]:
    for state in State:
        yield series("sandbox_state", sandbox=record.name, state=state), state is shown_state(record)
    figures = {
        "expiry_timestamp_seconds": record.deadline if record.started_at else None,
        "cpu_seconds": usage.cpu_seconds,
        "memory_bytes": usage.memory_bytes,
        "pids": usage.pids,
        "disk_bytes": usage.disk_bytes,
        "disk_limit_bytes": usage.disk_limit_bytes,
    }
    if record.admitted:
        for name in PROFILES:
            yield series("sandbox_profile", sandbox=record.name, profile=name), name == record.spec.profile
        limits = record.spec.limits
        figures |= {"cpu_limit_cores": limits.cpus, "memory_limit_bytes": limits.memory, "pids_limit": limits.pids}
    for key, value in figures.items():
        if value is not None:
            yield series(f"sandbox_{key}", sandbox=record.name), value
