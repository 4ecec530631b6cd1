"""Finds its way again when the journal is lost or behind, or when the home has moved."""

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path

from stockade.errors import InvalidInput, StockadeError
from stockade.host.home import Home
from stockade.plan import HOME_LABEL, ROLE_LABEL, SANDBOX_LABEL
from stockade.spec.sandbox import check_name
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.seen import Listed
from stockade_supervisor.backends.docker.network.allocator import Allocator
from stockade_supervisor.backends.docker.sandboxes.placement import NAME, Placed, placement_of
from stockade_supervisor.backends.docker.spares.marks import SpareMarks
from stockade_supervisor.files import gates_folder, make_folder
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Records

_UNKNOWN = "The engine has its containers, and the home has no record of it."
_UNKNOWN_OWNER = "unknown"
_ENGINE_SECONDS = 5.0
"""How long a supervisor's start waits for Docker."""


class Recovery:
    """The methods of the same names in `Backend`."""

    def __init__(self, engine: Engine, home: Home, records: Records, allocator: Allocator, marks: SpareMarks) -> None:
        self._containers, self._records, self._allocator = engine.containers, records, allocator
        self._home_id, self._folder = home.id, gates_folder(home)
        self._marks = marks

    async def find_unknown(self, name: str | None = None) -> None:
        if name is not None:
            await self._set_aside_if_unknown(name)
            return
        # If the engine is slow, the sweep sees to the rest.
        with contextlib.suppress(StockadeError, TimeoutError):
            async with asyncio.timeout(_ENGINE_SECONDS):
                for each in {listed.labels.get(SANDBOX_LABEL, "") for listed in await self._listed({})}:
                    await self._set_aside_if_unknown(each)

    async def remove_later_containers(self, box: Placed) -> None:
        """Before one that was set aside is taken back, since they would hold its addresses and ports."""
        for listed in await self._listed({SANDBOX_LABEL: box.name}):
            if listed.id not in (*box.container_ids, *box.declared_ids):
                await self._containers.remove(listed.id)

    async def origins(self, *, search: bool) -> list[Path]:
        # A sandbox's folder is HOME/gates/NAME, and its gate mounts `control` in that.
        places = [_above(Placed.of(record).claim.folder, 2) for record in self._records.all()]
        with contextlib.suppress(StockadeError, TimeoutError):
            async with asyncio.timeout(_ENGINE_SECONDS):
                for listed in await self._listed({ROLE_LABEL: "gate"}) if search else ():
                    sources = gate.mount_sources if (gate := await self._containers.inspect(listed.id)) else []
                    if found := [_above(source, 3) for source in sources if source.endswith("/control")]:
                        return places + found
        return places

    def relocated(self, record: Record) -> Record:
        """A link keeps good the path that the containers and Pulumi's state have."""
        box = Placed.of(record)
        folder, old = self._folder / record.name, Path(box.claim.folder)
        if old == folder or os.path.exists(old):
            return record
        try:
            make_folder(folder, 0o700)
            old.parent.mkdir(parents=True, exist_ok=True)
            old.unlink(missing_ok=True)
            old.symlink_to(folder)
        except (StockadeError, OSError):
            return box.moved(claim=dataclasses.replace(box.claim, folder=str(folder)))
        return record

    async def _set_aside_if_unknown(self, name: str) -> None:
        try:
            if self._records.get(check_name(name)) or name in self._allocator.unrecorded:
                return
        except InvalidInput:
            return
        claim = self._allocator.bare(name, _UNKNOWN_OWNER)
        for listed in await self._listed({SANDBOX_LABEL: name}):
            seen = await self._containers.inspect(listed.id)
            sources = seen.mount_sources if seen and seen.started_at else []
            if any(each == claim.docker_name("data") or each.endswith(f"/gates/{name}/control") for each in sources):
                if not await self._marks.is_marked(name):
                    self._records.set_aside(Record(name, _UNKNOWN_OWNER, NAME, placement_of(claim)), _UNKNOWN)
                return

    async def _listed(self, labels: Mapping[str, str]) -> list[Listed]:
        return await self._containers.labelled({HOME_LABEL: self._home_id, **labels})


def _above(path: str, levels: int) -> Path:
    return Path(os.path.realpath(os.path.join(path, *[os.pardir] * levels)))
