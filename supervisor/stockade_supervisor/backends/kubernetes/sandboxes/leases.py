"""Lets Pulumi declare a sandbox on a cluster. It makes no object there: the supervisor does, when it leases."""

from collections.abc import Mapping

from stockade.plan import Claim, Image
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.kubernetes.sandboxes.placement import Placed
from stockade_supervisor.backends.kubernetes.sandboxes.volumes import Volumes
from stockade_supervisor.records.record import Record


class ClusterLeases:
    """The `Leases` of a cluster. What is declared is a digest of all that a pod cannot change while it runs."""

    def __init__(self, volumes: Volumes) -> None:
        self._volumes = volumes

    def claim(self, record: Record) -> Claim:
        return Placed.of(record).claim

    def stand_ins(self, record: Record) -> list[str]:
        return []

    async def prepare(self, record: Record, disk: int | None, spec: SandboxSpec | None, image: Image | None) -> None:
        await self._volumes.check_size(record.name, disk)

    def holds(self, record: Record, declared: tuple[str, ...]) -> bool:
        return tuple(Placed.of(record).declared_ids) == declared

    def placed(self, record: Record, declared: tuple[str, ...]) -> Record:
        return Placed.of(record).moved(declared_ids=declared)

    async def check(self, record: Record, passed: Mapping[str, str], *, unless_like: Record | None = None) -> None:
        """This makes the claim of a sandbox that has never run. Its pod is checked when that is made."""
        box = Placed.of(record)
        box.plan(passed)
        if record.started_at is None:
            await self._volumes.create(box)

    async def vacate(self, record: Record) -> None:
        """A halted pod is replaced by the next start."""

    async def drop_old_files(self, old: Record, record: Record) -> bool:
        """The next pod's `prepare` deletes them."""
        if not (old.started_at and old.admitted):
            return False
        had, has = ({each.name for each in Placed.of(one).plan().folders.values()} for one in (old, record))
        return bool(had - has)

    async def settle(self, old: Record, record: Record) -> list[str]:
        return []
