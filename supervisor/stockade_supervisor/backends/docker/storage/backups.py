"""Reads and fills a home's volumes as tar archives, through a container that never runs."""

import contextlib
from collections.abc import AsyncIterator

from stockade.errors import NotFound
from stockade.plan import ROLE_LABEL, SANDBOX_LABEL, Mount, Volume, docker_name
from stockade.plan import sandbox as planning
from stockade.plan.sandbox import FOLDER_ROLE
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.docker.helpers.attached import remove_transient
from stockade_supervisor.backends.docker.helpers.launcher import helper
from stockade_supervisor.backends.docker.storage import quota
from stockade_supervisor.backup.contents import SavedVolume
from stockade_supervisor.services import Services

_PLACE = "/volume"


async def on_disk(services: Services) -> list[SavedVolume]:
    """The data volumes, also of sandboxes that are down, and the folders of images that are not held in memory."""
    found = []
    for seen in await services.engine.volumes.named(docker_name(services.home_id, "", "").removesuffix("-")):
        sandbox, role = seen.labels.get(SANDBOX_LABEL), seen.labels.get(ROLE_LABEL)
        if sandbox and role in ("data", FOLDER_ROLE) and seen.options.get("type") != "tmpfs":
            file = quota.backing_file(services.home, sandbox)
            if not seen.options or file.exists():
                size = file.stat().st_size if seen.options else None
                found.append(SavedVolume(name=seen.name, sandbox=sandbox, role=role, quota=size))
    return sorted(found, key=lambda volume: volume.name)


@contextlib.asynccontextmanager
async def reading(services: Services, volume: SavedVolume) -> AsyncIterator[AsyncIterator[bytes]]:
    """The sandbox runs on meanwhile."""
    async with contextlib.AsyncExitStack() as held:
        # Under the lock, the volume cannot be removed between the check and the mount. Docker would make a new one.
        async with services.records.lock(volume.sandbox):
            if not await services.engine.volumes.inspect(volume.name):
                raise NotFound(f"The volume {volume.name} is gone.")
            holder = await held.enter_async_context(_mounted(services, volume, read_only=True))
        yield await held.enter_async_context(services.engine.archives.packed(holder, _PLACE))


async def is_there(services: Services, volume: SavedVolume) -> bool:
    if volume.quota:
        return quota.backing_file(services.home, volume.sandbox).exists()
    return await services.engine.volumes.inspect(volume.name) is not None


async def fill(services: Services, volume: SavedVolume, archive: AsyncIterator[bytes]) -> None:
    """Make a volume that is not there. One that cannot be filled whole is removed again."""
    claim, volumes = services.bare_claim(volume.sandbox, ""), services.engine.volumes
    planned = planning.volume(SandboxSpec.parse({"limits": {"disk": volume.quota}}), claim)
    if volume.role == FOLDER_ROLE:
        planned = Volume(volume.name, {}, claim.labels(FOLDER_ROLE))
    existed = await volumes.inspect(volume.name)
    try:
        if volume.quota:
            await quota.create(services.home, volume.sandbox, volume.quota)
        await volumes.create(planned)
        async with _mounted(services, volume, read_only=False) as holder:
            await services.engine.archives.unpack(holder, "/", archive)
    except BaseException:
        if volume.quota:
            await quota.discard(services.home, volume.sandbox)
        if not existed:
            await volumes.remove(volume.name)
        raise


@contextlib.asynccontextmanager
async def _mounted(services: Services, volume: SavedVolume, *, read_only: bool) -> AsyncIterator[str]:
    """The container's id. Its root is writable, since Docker unpacks links that lead upwards only at the root."""
    mounts = (Mount(volume.name, _PLACE, read_only, "volume"),)
    planned = helper(services, await services.library.gate(), ("/never-started",), mounts=mounts, read_only=False)
    if volume.quota:
        services.vault.prepare(volume.sandbox)
    async with quota.mountable(services.home, services.bare_claim(volume.sandbox, ""), volume.quota):
        services.transients.add(planned.name)
        try:
            yield await services.engine.containers.create(planned)
        finally:
            await remove_transient(services, planned.name)
    if volume.quota and not services.records.get(volume.sandbox):
        services.vault.forget(volume.sandbox)
