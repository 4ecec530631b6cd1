"""How a sandbox's life ends without being asked to: by its deadline, by idleness, or by its agent's exit."""

import asyncio
import contextlib
import signal
import time

import psutil

from stockade.errors import EngineUnavailable, Unavailable
from stockade.outcomes import State
from stockade_supervisor.backends.docker.engine import SeenContainer
from stockade_supervisor.backends.docker.network import gate
from stockade_supervisor.backends.docker.sandboxes.halting import halt
from stockade_supervisor.journal.queries import iso
from stockade_supervisor.records.store import Note, Record
from stockade_supervisor.sandboxes.steps import LONGEST_BACK_OFF, back_off, grace
from stockade_supervisor.services import Services
from stockade_supervisor.tasks import cancel

TTL, IDLE = "ttl", "idle"
BY_ITSELF = COMPLETED, FAILED, OUT_OF_MEMORY = "completed", "failed", "out_of_memory"
_GLANCE_SECONDS = 0.1
_DOCKER_SECONDS = 3.0
_DYING_SECONDS = 2.0


def warn(services: Services, record: Record) -> None:
    details = {"expires_at": iso(record.deadline), "seconds_left": round(record.deadline - time.time(), 1)}
    services.records.insist(record.name, Note("ttl.warning", details), warned=True)


async def terminate(services: Services, record: Record) -> None:
    services.records.insist(record.name, Note("ttl.terminating", {"expires_at": iso(record.deadline)}), ending=True)
    await services.engine.containers.signal(str(record.agent_id), "TERM")


async def end_idle(services: Services, record: Record) -> None:
    """Bring the deadline forward, so that the sandbox ends as any other does."""
    deadline = min(record.deadline, time.time() + grace(record.spec))
    record = services.records.insist(record.name, deadline=deadline, cause=IDLE, ending=True)
    # On a full disk the gate keeps its later deadline, and the supervisor's timer has to do.
    with contextlib.suppress(Unavailable):
        gate.set_deadline(record.claim, deadline)
    await terminate(services, record)


async def expire(services: Services, record: Record, agent_pid: int | None) -> None:
    """The gate has normally ended the agent already. This sees to a paused one, and records the expiry.

    When many end at once, Docker takes long to notice. The record then goes by the kernel's word on `agent_pid`.
    """
    if agent_pid and time.time() > record.deadline + _DOCKER_SECONDS and not psutil.pid_exists(agent_pid):
        # This look comes late, and the kernel does not say since when a process has been gone.
        agent_pid = None
    halting = asyncio.create_task(_halted_at(services, record), name=f"halt {record.name}")
    try:
        gone = None
        while not (await asyncio.wait([halting], timeout=_GLANCE_SECONDS))[0]:
            if gone is None and agent_pid and not psutil.pid_exists(agent_pid):
                gone = time.time()
            if gone and time.time() > gone + _DOCKER_SECONDS:
                _record_expiry(services, record, gone)
                await halting
                return
        _record_expiry(services, record, halting.result())
    finally:
        await cancel(halting)


async def _halted_at(services: Services, record: Record) -> float:
    with contextlib.suppress(EngineUnavailable):
        if agent := await halt(services, record):
            return time.time() if agent.alive else agent.finished_at
    return record.deadline


def _record_expiry(services: Services, record: Record, ended: float) -> None:
    cause = IDLE if record.cause == IDLE else TTL
    lateness = max(ended - record.deadline, 0) if record.running else 0
    details = {"cause": cause, "deadline": iso(record.deadline), "lateness": round(lateness, 3)}
    services.records.insist(record.name, Note("ttl.expired", details), state=State.EXPIRED, cause=cause)


async def exited(services: Services, record: Record, agent: SeenContainer) -> None:
    cause = await exit_cause(services, agent)
    again = record.spec.restart == "on-failure" and agent.exit_code != 0
    note = Note("sandbox.exited", {"exit_code": agent.exit_code, "cause": cause, "restarting": again})
    if again:
        failures = 0 if agent.finished_at - agent.started_at > LONGEST_BACK_OFF else record.restarts
        services.records.insist(record.name, note, restarts=failures + 1, restart_at=time.time() + back_off(failures))
    else:
        await halt(services, services.records.insist(record.name, note, state=State.STOPPED, cause=cause))


async def exit_cause(services: Services, agent: SeenContainer) -> str:
    if agent.oom_killed and agent.exit_code == 128 + signal.SIGKILL:
        # Docker's flag stays set once any command has run out of memory. Its events say when that was.
        span = (agent.finished_at - _DYING_SECONDS, time.time())
        if {each.action async for each in services.engine.changes(*span, ("oom", "kill"), agent.id)} == {"oom"}:
            return OUT_OF_MEMORY
    return COMPLETED if agent.exit_code == 0 else FAILED
