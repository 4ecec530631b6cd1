"""A sandbox's volumes: its data, and those that make an image's folders writable while it keeps that image."""

from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager

from stockade.errors import Conflict, Refused
from stockade.host.home import Home
from stockade.plan import Mount, Plan, Volume, docker_name, profile
from stockade.plan.sandbox import FOLDER_ROLE
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.seen import SeenVolume
from stockade_supervisor.backends.docker.engine.transport import EngineRefused
from stockade_supervisor.backends.docker.helpers.handover import handed_over
from stockade_supervisor.backends.docker.helpers.launcher import Helpers
from stockade_supervisor.backends.docker.images.store import own_reference
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.docker.storage import quota


class Storage:
    """A data volume with a quota has a file of the home behind it."""

    def __init__(self, engine: Engine, home: Home, helpers: Helpers) -> None:
        self._volumes, self._home, self._home_id, self._helpers = engine.volumes, home, home.id, helpers

    async def data(self, name: str) -> SeenVolume | None:
        return await self._volumes.inspect(docker_name(self._home_id, name, "data"))

    async def check_quota(self, name: str, disk: int | None) -> None:
        """Raises Refused for one that cannot be applied, or that is not the one with which the data was stored."""
        if disk:
            quota.check(self._home, name, disk)
        if (old := await self.data(name)) and bool(old.options) != bool(disk):
            raise Refused(
                f"The data of {name} was stored {'with' if old.options else 'without'} a quota, and that cannot be "
                f"changed. Keep limits.disk as it was, or copy the data out and run `stockade down {name} --purge`."
            )

    async def create_data(self, box: Placed) -> None:
        if disk := box.spec.limits.disk:
            await quota.create(self._home, box.name, disk)
        await self._volumes.create(box.plan().volume)

    async def remove_data(self, name: str) -> bool:
        volume = docker_name(self._home_id, name, "data")
        try:
            removed = await self._volumes.remove(volume)
        except EngineRefused as error:
            if error.status != 409:
                raise
            raise Conflict(f"The volume {volume} is in use by another container. Remove that one first.") from error
        await quota.discard(self._home, name)
        return removed

    def mountable(self, box: Placed) -> AbstractAsyncContextManager[None]:
        """Create or start whatever mounts its data within this."""
        return quota.mountable(self._home, box.claim, box.spec.limits.disk)

    async def create_folders(self, planned: Iterable[Volume]) -> None:
        """Before a container that mounts them, for which Docker would make them without their labels and limits."""
        for volume in planned:
            await self._volumes.create(volume)

    async def remove_folders(self, name: str, kept: Iterable[Volume] = ()) -> bool:
        """Return whether any of those removed was on disk. No container may be left that mounts one."""
        found = await self._volumes.named(docker_name(self._home_id, name, f"{FOLDER_ROLE}."))
        names = {volume.name for volume in kept}
        others = [volume for volume in found if volume.name not in names]
        for volume in others:
            await self._volumes.remove(volume.name)
        return any(not volume.options for volume in others)

    async def readied(self, box: Placed, plan: Plan, *, fresh: bool) -> AbstractAsyncContextManager[None]:
        """Start the agent within this. `fresh` says that its container has never run."""
        image, mounts = box.terms.agent_image, {mount.target: mount for mount in plan.agent.mounts}
        in_memory = [mounts[path] for path, volume in plan.folders.items() if volume.options]
        for mount in in_memory:
            seen = await self._volumes.inspect(mount.source)
            if seen is None or seen.options != plan.folders[mount.target].options:
                raise Refused(
                    f"The volume {mount.source} has no size limit. Run `stockade down {box.name}`, then `up`."
                )
        owner, kept = box.user, list[Mount]()
        # Stockade's own image has these folders as the agent's already, and root can use anybody's.
        is_ready = image.reference == own_reference("agent") or owner.startswith("0:")
        if fresh and not (box.record.on_demand and is_ready):
            kept = [
                mounts[profile.DATA],
                *(mounts[path] for path, volume in plan.folders.items() if not volume.options),
            ]
        # A snapshot brings its own owners, and a change of owner would take its setuid bits.
        kept = [mount for mount in kept if not (box.record.seed and mount.target in box.record.seed["folders"])]
        return handed_over(self._helpers, box.terms.gate_image, image.id, owner, kept, in_memory)
