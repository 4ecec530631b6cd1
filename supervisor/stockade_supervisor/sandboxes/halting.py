"""Ends a sandbox's processes. Callers hold the sandbox's lock."""

import asyncio

from stockade_supervisor.engine import SeenContainer
from stockade_supervisor.sandboxes import gate_files
from stockade_supervisor.sandboxes.observation import container
from stockade_supervisor.sandboxes.records import Record
from stockade_supervisor.services import Services

_GATE_STOP_SECONDS = 2


async def halt(services: Services, record: Record, grace: float = 0) -> SeenContainer | None:
    """End the agent and the gate, and return the agent as it then is."""
    containers = services.engine.containers
    try:
        if grace and (agent := await _thawed(services, record.agent_id)) and agent.alive:
            await containers.stop(agent.id, max(1, round(grace)))
    finally:
        # This ends both, even when Docker does not answer.
        gate_files.revoke_deadline(record.claim)
    gate, agent = await asyncio.gather(_thawed(services, record.gate_id), _thawed(services, record.agent_id))
    if gate and gate.alive:
        await containers.stop(gate.id, _GATE_STOP_SECONDS)
    return await end_agent(services, record) if agent and agent.alive else agent


async def _thawed(services: Services, ref: str | None) -> SeenContainer | None:
    """A frozen process cannot die."""
    seen = await container(services, ref)
    if seen and seen.status == "paused":
        await services.engine.containers.unpause(seen.id)
    return seen


async def end_agent(services: Services, record: Record) -> SeenContainer | None:
    """An agent dies with its gate, but Docker may not have noticed yet."""
    agent = await _thawed(services, record.agent_id)
    if agent and agent.alive:
        await services.engine.containers.signal(agent.id, "KILL")
        return await container(services, agent.id)
    return agent
