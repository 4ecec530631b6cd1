"""Reaches the data of a sandbox that may be down, and so has no plan."""

import contextlib
from collections.abc import AsyncIterator

from stockade.host.home import Home
from stockade.plan import ROLE_LABEL, SANDBOX_LABEL, docker_name
from stockade.plan.sandbox import FOLDER_ROLE
from stockade_supervisor.backends.docker.engine import Engine, SeenVolume
from stockade_supervisor.backends.docker.network.allocator import Allocator
from stockade_supervisor.backends.docker.spares.marks import MARK_ROLE
from stockade_supervisor.backends.docker.storage import quota
from stockade_supervisor.backends.status import SavedVolume
from stockade_supervisor.records.store import Records
from stockade_supervisor.vault import Vault


class KeptData:
    """It goes by what the engine has, not by the records."""

    def __init__(self, engine: Engine, home: Home, allocator: Allocator, records: Records, vault: Vault) -> None:
        self._engine, self._home, self._home_id = engine, home, home.id
        self._allocator, self._records, self._vault = allocator, records, vault

    async def volumes(self) -> list[tuple[SavedVolume, SeenVolume]]:
        """The data volumes, and the folders of images that are not held in memory. In order of their names."""
        found = []
        volumes = await self._engine.volumes.named(docker_name(self._home_id, "", "").removesuffix("-"))
        spares = {seen.labels.get(SANDBOX_LABEL) for seen in volumes if seen.labels.get(ROLE_LABEL) == MARK_ROLE}
        for seen in volumes:
            sandbox, role = seen.labels.get(SANDBOX_LABEL), seen.labels.get(ROLE_LABEL)
            if sandbox in spares:
                continue
            if sandbox and role in ("data", FOLDER_ROLE) and seen.options.get("type") != "tmpfs":
                file = quota.backing_file(self._home, sandbox)
                if not seen.options or file.exists():
                    size = file.stat().st_size if seen.options else None
                    found.append((SavedVolume(name=seen.name, sandbox=sandbox, role=role, quota=size), seen))
        return sorted(found, key=lambda pair: pair[0].name)

    @contextlib.asynccontextmanager
    async def mountable(self, volume: SavedVolume) -> AsyncIterator[None]:
        """Create or start whatever mounts it within this."""
        if volume.quota:
            self._vault.prepare(volume.sandbox)
        async with quota.mountable(self._home, self._allocator.bare(volume.sandbox, ""), volume.quota):
            yield
        if volume.quota and not self._records.get(volume.sandbox):
            self._vault.forget(volume.sandbox)
