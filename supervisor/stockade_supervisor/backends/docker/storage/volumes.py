"""The volumes that make an image's folders writable. They last while the sandbox keeps that image."""

import contextlib
from collections.abc import Iterable

from stockade.errors import Refused
from stockade.plan import Mount, Plan, Volume, docker_name, profile
from stockade.plan.sandbox import FOLDER_ROLE
from stockade_supervisor.backends.docker.helpers.handover import handed_over
from stockade_supervisor.records.store import Record
from stockade_supervisor.services import Services


async def create(services: Services, planned: Iterable[Volume]) -> None:
    """Before a container that mounts them, for which Docker would make them without their labels and limits."""
    for volume in planned:
        await services.engine.volumes.create(volume)


async def remove_others(services: Services, name: str, kept: Iterable[Volume] = ()) -> bool:
    """Return whether any of those removed was on disk. No container may be left that mounts one."""
    found = await services.engine.volumes.named(docker_name(services.home_id, name, f"{FOLDER_ROLE}."))
    names = {volume.name for volume in kept}
    others = [volume for volume in found if volume.name not in names]
    for volume in others:
        await services.engine.volumes.remove(volume.name)
    return any(not volume.options for volume in others)


async def readied(
    services: Services, record: Record, plan: Plan, *, fresh: bool
) -> contextlib.AbstractAsyncContextManager[None]:
    """Start the agent within this. `fresh` says that its container has never run."""
    image, mounts = record.terms.agent_image, {mount.target: mount for mount in plan.agent.mounts}
    in_memory = [mounts[path] for path, volume in plan.folders.items() if volume.options]
    for mount in in_memory:
        seen = await services.engine.volumes.inspect(mount.source)
        if seen is None or seen.options != plan.folders[mount.target].options:
            raise Refused(f"The volume {mount.source} has no size limit. Run `stockade down {record.name}`, then `up`.")
    owner, kept = record.owner, list[Mount]()
    # Stockade's own image has these folders as the agent's already, and root can use anybody's.
    is_ready = image.reference == services.library.reference("agent") or owner.startswith("0:")
    if fresh and not (record.on_demand and is_ready):
        kept = [mounts[profile.DATA], *(mounts[path] for path, volume in plan.folders.items() if not volume.options)]
    return handed_over(services, record.terms.gate_image, image.id, owner, kept, in_memory)
