"""Fills a new sandbox's folders from its seed, between the making of its agent's container and its first start."""

import contextlib
from collections.abc import AsyncIterator

from stockade.errors import Conflict, Refused
from stockade.plan import Mount, Plan, profile
from stockade_supervisor.backends.copying.programs import BASELINE
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.seen import SeenContainer
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.docker.snapshots import jobs
from stockade_supervisor.records.store import Records
from stockade_supervisor.workspaces.baselines import Baselines

FREE_SPACE = "Free some space, as with `stockade prune`."


class Filler:
    """A fill that is cut off is done again from the start."""

    def __init__(self, engine: Engine, file_jobs: jobs.FileJobs, baselines: Baselines, records: Records) -> None:
        self._engine, self._jobs, self._baselines, self._records = engine, file_jobs, baselines, records

    @contextlib.asynccontextmanager
    async def filled(self, box: Placed, plan: Plan) -> AsyncIterator[Placed]:
        """Start the agent within this, while Docker clears the helper away."""
        if not (seed := box.record.seed):
            yield box
            return
        volumes = on_disk(await agent_of(self._engine, box), plan)
        if homeless := sorted(seed["folders"].keys() - volumes.keys()):
            raise Refused(
                f"The snapshot holds {homeless[0]}, which {box.name} would not keep on disk. "
                "Leave out limits.disk, or the mount that covers that folder."
            )
        mounts, sources = jobs.sources(seed["folders"])
        copied = [profile.WORKSPACE] if seed["workspace"] else []
        targets = {path: f"/to/{number}" for number, path in enumerate([*sources, *copied])}
        mounts += [Mount(volumes[path], place, read_only=False, kind="volume") for path, place in targets.items()]
        mounts += [Mount(str(self._baselines.of_sandbox(box.name)), BASELINE) for _ in copied]
        async with self._jobs.copier(
            mounts,
            copies=[(source, targets[path]) for path, source in sources.items()],
            unpack=copied and (f"{BASELINE}/0", targets[profile.WORKSPACE]),
            hand_over=[targets[path] for path in (targets if seed["hand_over"] else copied)],
            owner=box.user,
        ) as helper:
            await jobs.outcome(helper, "Raise limits.disk." if box.spec.limits.disk else FREE_SPACE)
            yield Placed.of(self._records.insist(box.name, seed=None))


async def agent_of(engine: Engine, box: Placed) -> SeenContainer:
    if agent := box.agent_id and await engine.containers.inspect(box.agent_id):
        return agent
    raise Conflict(f"The agent's container of {box.name} is gone. `stockade start {box.name}` makes it again.")


def on_disk(agent: SeenContainer, plan: Plan) -> dict[str, str]:
    """By path, the agent's volumes that are not held in memory. Under the root profile, Docker names some itself."""
    return {
        path: name for path, name in agent.volumes.items() if not (path in plan.folders and plan.folders[path].options)
    }
