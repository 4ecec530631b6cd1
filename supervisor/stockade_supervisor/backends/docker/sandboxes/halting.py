"""Ends a sandbox's processes. Callers hold the sandbox's lock."""

import asyncio

from stockade_supervisor.backends.base import Gate
from stockade_supervisor.backends.docker.engine import SeenContainer
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.sandboxes.observation import container
from stockade_supervisor.backends.docker.sandboxes.placement import Placed

_GATE_STOP_SECONDS = 2


async def halt(engine: Engine, gate: Gate, box: Placed, grace: float = 0) -> SeenContainer | None:
    """End all its containers, and return the agent as it then is."""
    containers = engine.containers
    try:
        if grace and (agent := await _thawed(engine, box.agent_id)) and agent.alive:
            await containers.stop(agent.id, max(1, round(grace)))
    finally:
        # This ends them all, even when Docker does not answer.
        await gate.revoke()
    refs = (box.agent_id, box.gate_id, box.timer_id)
    agent, *sidecars = await asyncio.gather(*(_thawed(engine, ref) for ref in refs))
    await asyncio.gather(*(containers.stop(each.id, _GATE_STOP_SECONDS) for each in sidecars if each and each.alive))
    return await end_agent(engine, box) if agent and agent.alive else agent


async def _thawed(engine: Engine, ref: str | None) -> SeenContainer | None:
    """A frozen process cannot die."""
    seen = await container(engine, ref)
    if seen and seen.status == "paused":
        await engine.containers.unpause(seen.id)
    return seen


async def end_agent(engine: Engine, box: Placed) -> SeenContainer | None:
    """An agent dies with its gate, but Docker may not have noticed yet."""
    agent = await _thawed(engine, box.agent_id)
    if agent and agent.alive:
        await engine.containers.signal(agent.id, "KILL")
        return await container(engine, agent.id)
    return agent
