"""Reads and fills a home's volumes as tar archives, through a container that never runs."""

import contextlib
from collections.abc import AsyncIterator

from stockade.errors import NotFound
from stockade.host.home import Home
from stockade.plan import ROLE_LABEL, SANDBOX_LABEL, Mount, Volume, docker_name
from stockade.plan import sandbox as planning
from stockade.plan.sandbox import FOLDER_ROLE
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.helpers.launcher import Helpers
from stockade_supervisor.backends.docker.images.store import ImageStore
from stockade_supervisor.backends.docker.network.allocator import Allocator
from stockade_supervisor.backends.docker.storage import quota
from stockade_supervisor.backends.status import SavedVolume
from stockade_supervisor.records.store import Records
from stockade_supervisor.vault import Vault

_PLACE = "/volume"


class VolumeArchives:
    """The `Backups` of Docker's volumes."""

    def __init__(
        self,
        engine: Engine,
        home: Home,
        helpers: Helpers,
        images: ImageStore,
        allocator: Allocator,
        records: Records,
        vault: Vault,
    ) -> None:
        self._engine, self._home, self._home_id, self._helpers = engine, home, home.id, helpers
        self._images, self._allocator, self._records, self._vault = images, allocator, records, vault

    async def listing(self) -> list[SavedVolume]:
        """The data volumes, also of sandboxes that are down, and the folders of images that are not held in memory."""
        found = []
        for seen in await self._engine.volumes.named(docker_name(self._home_id, "", "").removesuffix("-")):
            sandbox, role = seen.labels.get(SANDBOX_LABEL), seen.labels.get(ROLE_LABEL)
            if sandbox and role in ("data", FOLDER_ROLE) and seen.options.get("type") != "tmpfs":
                file = quota.backing_file(self._home, sandbox)
                if not seen.options or file.exists():
                    size = file.stat().st_size if seen.options else None
                    found.append(SavedVolume(name=seen.name, sandbox=sandbox, role=role, quota=size))
        return sorted(found, key=lambda volume: volume.name)

    @contextlib.asynccontextmanager
    async def reading(self, volume: SavedVolume) -> AsyncIterator[AsyncIterator[bytes]]:
        async with contextlib.AsyncExitStack() as held:
            # Under the lock, the volume cannot be removed between the check and the mount. Docker would make a new one.
            async with self._records.lock(volume.sandbox):
                if not await self._engine.volumes.inspect(volume.name):
                    raise NotFound(f"The volume {volume.name} is gone.")
                holder = await held.enter_async_context(self._mounted(volume, read_only=True))
            yield await held.enter_async_context(self._engine.archives.packed(holder, _PLACE))

    async def exists(self, volume: SavedVolume) -> bool:
        if volume.quota:
            return quota.backing_file(self._home, volume.sandbox).exists()
        return await self._engine.volumes.inspect(volume.name) is not None

    async def fill(self, volume: SavedVolume, archive: AsyncIterator[bytes]) -> None:
        claim, volumes = self._allocator.bare(volume.sandbox, ""), self._engine.volumes
        planned = planning.volume(SandboxSpec.parse({"limits": {"disk": volume.quota}}), claim)
        if volume.role == FOLDER_ROLE:
            planned = Volume(volume.name, {}, claim.labels(FOLDER_ROLE))
        existed = await volumes.inspect(volume.name)
        try:
            if volume.quota:
                await quota.create(self._home, volume.sandbox, volume.quota)
            await volumes.create(planned)
            async with self._mounted(volume, read_only=False) as holder:
                await self._engine.archives.unpack(holder, "/", archive)
        except BaseException:
            if volume.quota:
                await quota.discard(self._home, volume.sandbox)
            if not existed:
                await volumes.remove(volume.name)
            raise

    @contextlib.asynccontextmanager
    async def _mounted(self, volume: SavedVolume, *, read_only: bool) -> AsyncIterator[str]:
        """The container's id. Its root is writable, since Docker unpacks links that lead upwards only at the root."""
        mounts = (Mount(volume.name, _PLACE, read_only, "volume"),)
        image = (await self._images.gate()).id
        if volume.quota:
            self._vault.prepare(volume.sandbox)
        async with (
            quota.mountable(self._home, self._allocator.bare(volume.sandbox, ""), volume.quota),
            self._helpers.unstarted(image, mounts=mounts, read_only=False) as holder,
        ):
            yield holder
        if volume.quota and not self._records.get(volume.sandbox):
            self._vault.forget(volume.sandbox)
