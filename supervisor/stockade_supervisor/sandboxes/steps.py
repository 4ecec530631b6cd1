"""Decides what a sandbox needs next, from its record, what was seen and the time. Pure."""

import signal
from dataclasses import dataclass

from stockade.outcomes import State
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.status import Drift, Exit, Kind, Status
from stockade_supervisor.records.record import Record

SETTLE_SECONDS = 0.4
"""An agent also ends when it or its gate is removed. A backend needs a moment to tell that from an exit."""
SETTLE_AFTER_SIGNAL = 3.0
"""The same for an agent that died of KILL or TERM, as it does when its gate ends or the engine shuts down."""
LONGEST_WARNING = 300.0
LONGEST_GRACE = 10.0
LONGEST_BACK_OFF = 60.0


@dataclass(frozen=True)
class Expire:
    """End it for good."""


@dataclass(frozen=True)
class Warn:
    """Journal that its deadline is near."""


@dataclass(frozen=True)
class Terminate:
    """Send TERM: the grace has begun."""


@dataclass(frozen=True)
class EndIdle:
    """Bring its deadline forward."""


@dataclass(frozen=True)
class Restart:
    """Start an agent that has failed again."""


@dataclass(frozen=True)
class Exited:
    """Record the agent's exit."""

    exit: Exit


@dataclass(frozen=True)
class Mend:
    """Repair the drift that was seen."""


@dataclass(frozen=True)
class Halt:
    """End one that should not run."""

    drift: Drift


@dataclass(frozen=True)
class Quarantine:
    """Its data is gone."""

    drift: Drift


@dataclass(frozen=True)
class Wait:
    """Look again at this time."""

    until: float


Step = Expire | Warn | Terminate | EndIdle | Restart | Exited | Mend | Halt | Quarantine | Wait


def grace(spec: SandboxSpec) -> float:
    """How long before the deadline TERM is sent. Stockade's own image only waits, and has nothing to save."""
    if not (spec.command or spec.entrypoint or spec.image or spec.build or spec.snapshot):
        return 0.0
    if spec.grace is not None:
        return min(spec.grace, spec.ttl / 2)
    return min(LONGEST_GRACE, max(1.0, spec.ttl / 10), spec.ttl / 4)


def back_off(failures: int) -> float:
    return min(2.0 ** min(failures, 16), LONGEST_BACK_OFF)


def timed_steps(record: Record, last_activity: float) -> list[tuple[float, Step]]:
    """What the clock alone will ask for, and when. Of steps that are due together, the first is taken."""
    if record.started_at is None or record.state in (State.EXPIRED, State.QUARANTINED):
        return []
    steps: list[tuple[float, Step]] = [(record.deadline, Expire())]
    if not record.running or record.ending:
        return steps
    spec = record.spec
    if not record.warned:
        steps.append((record.deadline - grace(spec) - min(LONGEST_WARNING, spec.ttl / 5), Warn()))
    if grace(spec):
        steps.append((record.deadline - grace(spec), Terminate()))
    if spec.idle_timeout:
        steps.append((max(last_activity, record.started_at) + spec.idle_timeout, EndIdle()))
    if record.restart_at is not None:
        steps.append((record.restart_at, Restart()))
    return steps


def due_step(record: Record, last_activity: float, now: float) -> Step | None:
    return next((step for when, step in timed_steps(record, last_activity) if when <= now), None)


def step_for(record: Record, seen: Status, now: float) -> Step | None:
    """What the state of a leased sandbox asks for. `now` is when the look at it began."""
    if record.state in (State.RUNNING, State.STOPPED) and (lost := seen.drift(Kind.LOST_VOLUME)):
        return Quarantine(lost)
    if record.state is not State.RUNNING:
        return Halt(Drift(Kind.REVIVED, "state", record.state.value, "running")) if seen.alive else None
    if record.ending and not seen.agent_alive:
        return Expire()
    if seen.exit and seen.exit.by_itself:
        if record.restart_at is not None:
            return None
        signalled = seen.exit.code - 128 in (signal.SIGKILL, signal.SIGTERM)
        settled = seen.exit.finished_at + (SETTLE_AFTER_SIGNAL if signalled else SETTLE_SECONDS)
        return Exited(seen.exit) if now >= settled else Wait(settled)
    return Mend() if seen.drifts else None
