"""What a home keeps beyond its sandboxes' lives, and which of that has long been unused."""

import asyncio
from datetime import datetime
from typing import Any

from stockade_supervisor.backends.optional import Stock
from stockade_supervisor.backends.status import KeptVolume, Snapshot
from stockade_supervisor.journal import Journal
from stockade_supervisor.journal.queries import Filter, iso, read_events
from stockade_supervisor.records.store import Clock, Note, Records
from stockade_supervisor.sandboxes.rows import shown_state
from stockade_supervisor.sandboxes.snapshots import Snapshotting

DOWN = "down"


class Inventory:
    """Its rows are what `volumes`, `snapshots` and `prune` show."""

    def __init__(self, stock: Stock, snapshots: Snapshotting, records: Records, journal: Journal, clock: Clock) -> None:
        self._stock, self._snapshots, self._records = stock, snapshots, records
        self._journal, self._clock = journal, clock

    async def volumes(self) -> list[dict[str, Any]]:
        return [await self._volume(each) for each in sorted(await self._stock.volumes())]

    async def snapshots(self, tenant: str | None = None) -> list[dict[str, Any]]:
        """All, or one tenant's."""
        found = sorted(await self._snapshots.listing(), key=lambda each: each.name)
        return [self.snapshot(each) for each in found if tenant in (None, each.tenant)]

    def snapshot(self, snapshot: Snapshot) -> dict[str, Any]:
        shown = snapshot.model_dump(include={"name", "sandbox", "bytes", "profile", "workspace"})
        return shown | {"created_at": iso(snapshot.created_at), "used_by": self._snapshots.users(snapshot.name)}

    async def unused(self, seconds: float) -> list[dict[str, Any]]:
        """What no sandbox needs, and has not been used for so long. Each has a `kind`, `name`, `bytes` and `since`."""
        found = [("image", each.name, each.bytes, iso(each.created_at)) for each in await self._stock.images()]
        rows = (each for each in await self.snapshots() if not each["used_by"])
        found += [("snapshot", each["name"], each["bytes"], each["created_at"]) for each in rows]
        rows = (each for each in await self.volumes() if each["state"] == DOWN)
        found += [("volume", each["sandbox"], each["bytes"], each["last_used"]) for each in rows]
        latest = iso(max(self._clock() - seconds, 0))
        return [dict(zip(("kind", "name", "bytes", "since"), each, strict=True)) for each in found if each[3] <= latest]

    async def remove_image(self, reference: str, actor: str) -> bool:
        """False for one that is not among the unused."""
        if removed := await self._stock.remove_image(reference):
            self._records.report(None, Note("image.removed", {"image": reference}, actor))
        return removed

    async def _volume(self, volume: KeptVolume) -> dict[str, Any]:
        used = self._clock()
        if not (record := self._records.get(volume.sandbox)):
            last = await asyncio.to_thread(read_events, self._journal.path, Filter(sandbox=volume.sandbox, limit=1))
            used = max([volume.created_at, *(datetime.fromisoformat(each["time"]).timestamp() for each in last)])
        facts = {"sandbox": volume.sandbox, "name": volume.name, "bytes": volume.bytes, "last_used": iso(used)}
        return facts | {"state": shown_state(record) if record else DOWN}
