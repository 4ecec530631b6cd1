"""Reads and fills a home's volumes as tar archives, through a container that never runs."""

import contextlib
from collections.abc import AsyncIterator

from stockade.errors import NotFound
from stockade.host.home import Home
from stockade.plan import Mount, Volume
from stockade.plan import sandbox as planning
from stockade.plan.sandbox import FOLDER_ROLE
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.helpers.launcher import Helpers
from stockade_supervisor.backends.docker.images.store import ImageStore
from stockade_supervisor.backends.docker.network.allocator import Allocator
from stockade_supervisor.backends.docker.storage import quota
from stockade_supervisor.backends.docker.storage.kept import KeptData
from stockade_supervisor.backends.status import SavedVolume
from stockade_supervisor.records.store import Records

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
        kept: KeptData,
    ) -> None:
        self._engine, self._home, self._helpers = engine, home, helpers
        self._images, self._allocator, self._records, self._kept = images, allocator, records, kept

    async def listing(self) -> list[SavedVolume]:
        return [volume for volume, _ in await self._kept.volumes()]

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
        async with (
            self._kept.mountable(volume),
            self._helpers.unstarted(image, mounts=mounts, read_only=False) as holder,
        ):
            yield holder
