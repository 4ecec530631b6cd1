"""Watches an agent that has just started, so that nobody is told that it runs when it has failed."""

import asyncio
import contextlib
import math
import re
import time

import psutil

from stockade.errors import StockadeError
from stockade.outcomes import State
from stockade.plan.program import is_idle
from stockade_supervisor.backends.docker.engine import SeenContainer
from stockade_supervisor.backends.docker.sandboxes.observation import container, observe
from stockade_supervisor.journal.masking import masked, secret_values
from stockade_supervisor.records.store import Record
from stockade_supervisor.sandboxes import expiry, steps
from stockade_supervisor.services import Services

WATCH_SECONDS = 1.0
_IDLE_SECONDS = 0.3
"""For a program that only waits. It fails at once or never."""
_GLANCE_SECONDS = 0.1
_DOCKER_SECONDS = 5.0
_LINES, _LAST_BYTES = 10, 64 << 10
_SHOWN_CHARACTERS = 2000
_WANTS_ROOT = re.compile(r"permission denied|read-only file system|not permitted|\broot\b|superuser|EACCES|EROFS", re.I)


async def watch(services: Services, record: Record) -> list[str]:
    """Record the agent's exit if it comes at once, and return notices. The caller holds the lock."""
    agent = record.plan().agent
    idle = is_idle((*agent.entrypoint, *agent.command))
    if idle and record.terms.agent_image.reference == services.library.reference("agent"):
        return []
    until = min(time.time() + (_IDLE_SECONDS if idle else WATCH_SECONDS), record.deadline - steps.grace(record.spec))
    while (seen := await container(services, record.agent_id)) and seen.alive:
        # Docker hears of a death later than the kernel.
        if time.time() >= (until if psutil.pid_exists(seen.pid) else until + _DOCKER_SECONDS):
            return []
        await asyncio.sleep(_GLANCE_SECONDS)
    step = steps.step_for(record, await observe(services, record), math.inf)
    if not isinstance(step, steps.Exited) or time.time() >= record.deadline:
        return []
    await expiry.exited(services, record, step.agent)
    if step.agent.exit_code == 0:
        return [f"The agent of {record.name} has finished already. To keep it up, give it a `command` that goes on."]
    if record.spec.restart == "on-failure":
        return [f"{await _account(services, record, step.agent)}\nIt is being started again."]
    return []


async def failure(services: Services, record: Record) -> str | None:
    """If the agent has failed by itself: its exit code, its last lines, and the keys that may mend it."""
    has_failed = record.state is State.STOPPED and record.cause in (expiry.FAILED, expiry.OUT_OF_MEMORY)
    if not (record.leased and has_failed):
        return None
    with contextlib.suppress(StockadeError):
        if agent := await container(services, record.agent_id):
            return await _account(services, record, agent)
    return f"The agent of {record.name} has failed. `stockade inspect {record.name}` has its exit code."


async def recent_failure(services: Services, record: Record) -> str | None:
    """Like `failure`, also when the record does not know of it yet."""
    with contextlib.suppress(StockadeError):
        if record.running and time.time() < record.deadline and not record.ending:
            agent = steps.ended_by_itself(record, await observe(services, record))
            return await _account(services, record, agent) if agent and agent.exit_code else None
    return await failure(services, record)


async def _account(services: Services, record: Record, agent: SeenContainer) -> str:
    printed = b""
    async for _, data in services.engine.containers.logs(agent.id, follow=False, tail=_LINES):
        printed = (printed + data)[-_LAST_BYTES:]
    secrets = (*services.vault.known(), *secret_values(record.spec.env))
    text = masked(printed.decode(errors="replace"), secrets).strip()[-_SHOWN_CHARACTERS:]
    # The agent chooses these words, and they are shown on terminals.
    lines = ["".join(char if char.isprintable() else " " for char in line) for line in text.splitlines()[-_LINES:]]
    remedy = "Correct the program, or name another with `command` or `entrypoint`."
    if expiry.OUT_OF_MEMORY in (record.cause, await expiry.exit_cause(services, agent)):
        remedy = "It ran out of memory: raise `limits.memory`."
    elif record.spec.profile == "strict" and _WANTS_ROOT.search(text):
        remedy = f"If it needs to be root, or to write to its image, use `profile: root`. {remedy}"
    said = "".join(f"\n  | {line}" for line in lines)
    last = f"Its last lines:{said}\n" if lines else "It printed nothing. "
    return f"The agent of {record.name} failed with exit code {agent.exit_code}. {last}{remedy}"
