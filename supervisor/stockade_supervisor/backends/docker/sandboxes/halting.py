"""Ends a sandbox's processes. Callers hold the sandbox's lock."""

import asyncio

from stockade_supervisor.backends.docker.engine import SeenContainer
from stockade_supervisor.backends.docker.network import gate
from stockade_supervisor.backends.docker.sandboxes.observation import container
from stockade_supervisor.records.store import Record
from stockade_supervisor.services import Services

_GATE_STOP_SECONDS = 2


async def halt(services: Services, record: Record, grace: float = 0) -> SeenContainer | None:
    """End all its containers, and return the agent as it then is."""
    containers = services.engine.containers
    try:
        if grace and (agent := await _thawed(services, record.agent_id)) and agent.alive:
            await containers.stop(agent.id, max(1, round(grace)))
    finally:
        # This ends them all, even when Docker does not answer.
        gate.revoke_deadline(record.claim)
    refs = (record.agent_id, record.gate_id, record.timer_id)
    agent, *sidecars = await asyncio.gather(*(_thawed(services, ref) for ref in refs))
    await asyncio.gather(*(containers.stop(each.id, _GATE_STOP_SECONDS) for each in sidecars if each and each.alive))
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
