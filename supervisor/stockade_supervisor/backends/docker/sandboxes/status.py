"""Puts what was seen of a sandbox's containers into the words of the seam."""

import signal
import time

from stockade.outcomes import State
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.seen import SeenContainer
from stockade_supervisor.backends.docker.sandboxes.drift import compare, lost_volume
from stockade_supervisor.backends.docker.sandboxes.observation import Observation
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.status import Exit, Status

_WELL_BEFORE = 30.0
_DYING_SECONDS = 2.0


def status_of(box: Placed, seen: Observation, *, out_of_memory: bool = False) -> Status:
    """Pure."""
    agent, ended = seen.agent, None
    if agent and agent.status == "exited":
        ended = Exit(agent.exit_code, agent.started_at, agent.finished_at, out_of_memory, _by_itself(box, seen, agent))
    return Status(
        alive=any(each and each.alive for each in (seen.gate, seen.timer, agent)),
        agent_alive=bool(agent and agent.alive),
        exit=ended,
        drifts=tuple(compare(box, seen) if box.record.state is State.RUNNING else lost_volume(box.plan(), seen)),
        evidence=seen,
    )


def _by_itself(box: Placed, seen: Observation, agent: SeenContainer) -> bool:
    keeper = seen.container(box.keeper)
    if keeper is None or agent.started_at < keeper.started_at:
        return False
    # One that ended long before its keeper did is not run again by a repair of the keeper.
    return keeper.alive or keeper.finished_at > agent.finished_at + _WELL_BEFORE


async def ran_out_of_memory(engine: Engine, agent: SeenContainer | None) -> bool:
    if not (agent and agent.status == "exited" and agent.oom_killed and agent.exit_code == 128 + signal.SIGKILL):
        return False
    # Docker's flag stays set once any command has run out of memory. Its events say when that was.
    span = (agent.finished_at - _DYING_SECONDS, time.time())
    return {each.action async for each in engine.changes(*span, ("oom", "kill"), agent.id)} == {"oom"}
