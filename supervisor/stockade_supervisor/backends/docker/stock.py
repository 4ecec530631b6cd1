"""Lists and measures what a home keeps on a Docker engine."""

import asyncio
import contextlib
import itertools

from stockade.errors import StockadeError
from stockade.host.home import Home
from stockade_supervisor.backends.docker.engine import Engine, SeenVolume
from stockade_supervisor.backends.docker.images.unwanted import UnwantedImages
from stockade_supervisor.backends.docker.snapshots import jobs
from stockade_supervisor.backends.docker.snapshots.store import DockerSnapshots
from stockade_supervisor.backends.docker.storage import quota
from stockade_supervisor.backends.docker.storage.kept import KeptData
from stockade_supervisor.backends.docker.usage.disks import folder_bytes
from stockade_supervisor.backends.status import KeptImage, KeptVolume
from stockade_supervisor.records.store import Records


class DockerStock:
    """The `Stock` of a Docker engine."""

    def __init__(
        self,
        engine: Engine,
        home: Home,
        kept: KeptData,
        file_jobs: jobs.FileJobs,
        snapshots: DockerSnapshots,
        unwanted: UnwantedImages,
        records: Records,
    ) -> None:
        self._images, self._home, self._kept, self._jobs = engine.images, home, kept, file_jobs
        self._snapshots, self._unwanted, self._records = snapshots, unwanted, records

    async def volumes(self) -> list[KeptVolume]:
        found, pairs = [], sorted(await self._kept.volumes(), key=lambda pair: (pair[0].sandbox, pair[0].role))
        for sandbox, group in itertools.groupby(pairs, lambda pair: pair[0].sandbox):
            volumes = [seen for _, seen in group]
            found.append(
                KeptVolume(sandbox, volumes[0].name, await self._size(sandbox, volumes), volumes[0].created_at)
            )
        return found

    async def images(self) -> list[KeptImage]:
        snapshots, found = self._snapshots, []
        tags = [*await self._images.named(self._unwanted.prefix), *await self._images.named(snapshots.tag_prefix)]
        needed = set(snapshots.in_the_making)
        needed |= {each.reference for each in await snapshots.listing()}
        needed |= {self._unwanted.prefix + record.name for record in self._records.all()}
        for tag in tags:
            if not (tag in needed or await self._unwanted.is_needed(tag)) and (
                stored := await self._images.stored(tag)
            ):
                found.append(KeptImage(tag, stored.size, stored.tagged_at))
        return found

    async def remove_image(self, reference: str) -> bool:
        return any(each.name == reference for each in await self.images()) and await self._images.remove(reference)

    async def _size(self, sandbox: str, volumes: list[SeenVolume]) -> int | None:
        with contextlib.suppress(StockadeError, OSError):
            if volumes[0].options:
                return quota.backing_file(self._home, sandbox).stat().st_blocks * 512
            sizes = [await asyncio.to_thread(folder_bytes, each.path) for each in volumes]
            return await self._size_by_helper(sandbox, volumes) if None in sizes else sum(filter(None, sizes))
        return None

    async def _size_by_helper(self, sandbox: str, volumes: list[SeenVolume]) -> int:
        """Only root can read the engine's folders."""
        mounts = jobs.sources({each.name: each.name for each in volumes})[0]
        async with contextlib.AsyncExitStack() as held:
            async with self._records.lock(sandbox):
                helper = await held.enter_async_context(self._jobs.copier(mounts, measure=[m.target for m in mounts]))
            return await jobs.outcome(helper, "")
