"""Takes and removes snapshots, and makes forks."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Callable

from stockade.config import Config
from stockade.errors import Conflict, NoCapacity, Refused, StockadeError, Unavailable
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor import capacity
from stockade_supervisor.actors import Actor
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.backends.optional import Snapshots
from stockade_supervisor.backends.status import Snapshot
from stockade_supervisor.journal.events import TENANT
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Note, Records
from stockade_supervisor.sandboxes.admission import Request
from stockade_supervisor.sandboxes.claims import Claims
from stockade_supervisor.sandboxes.on_demand import OnDemand
from stockade_supervisor.sandboxes.seeding import Seeding
from stockade_supervisor.vault import Vault
from stockade_supervisor.workspaces.baselines import Baselines

_FORKS_AT_ONCE = 4
_CLEARING_SECONDS = 60


class Snapshotting:
    """A sandbox is held still, and its commands wait, while its files are copied."""

    def __init__(
        self,
        backend: Backend,
        snapshots: Snapshots,
        seeds: Seeding,
        on_demand: OnDemand,
        claims: Claims,
        baselines: Baselines,
        records: Records,
        vault: Vault,
        config: Config,
    ) -> None:
        self._backend, self._snapshots, self._seeds, self._on_demand = backend, snapshots, seeds, on_demand
        self._claims, self._baselines, self._records = claims, baselines, records
        self._vault, self._config = vault, config
        self._busy: set[str] = set()
        self.listing = snapshots.listing

    def users(self, name: str) -> list[str]:
        """The sandboxes that were started from it."""
        return [each.name for each in self._records.all() if each.admitted and each.spec.snapshot == name]

    async def take(self, sandbox: str, name: str | None, actor: str) -> Snapshot:
        """Raises Conflict for a name that is taken, Refused at the ceiling, and NoCapacity for a full disk."""
        self._records.require(sandbox)
        name = name or f"{sandbox[:31]}-{os.urandom(4).hex()}"
        async with self._records.lock(f"snapshot/{name}"):
            names = {each.name for each in await self._snapshots.listing()}
            if name in names:
                raise Conflict(f"A snapshot named {name} exists. Choose another name, or remove that one first.")
            if len(names | self._busy) >= (most := self._config.ceilings.snapshots):
                raise Refused(
                    f"This home is at its ceiling of {most} snapshots. Remove one with `stockade snapshots --remove`, "
                    "or have the operator raise ceilings.snapshots in config.yaml."
                )
            self._busy.add(name)
            try:
                return await self._take(sandbox, name, actor)
            finally:
                self._busy.remove(name)

    async def remove(self, name: str, actor: Actor) -> None:
        """Raises NotFound, or Conflict while a sandbox that was started from it exists."""
        async with self._records.lock(f"snapshot/{name}"):
            snapshot = await self._seeds.find(name, actor)
            if users := self.users(name):
                raise Conflict(
                    f"The snapshot {name} is in use by {', '.join(users[:10])}. Remove those sandboxes first."
                )
            # A full disk is a reason to remove one.
            details = {"snapshot": name, TENANT: snapshot.tenant}
            self._records.report(snapshot.sandbox, Note("snapshot.removed", details, actor.name))
            await self._snapshots.remove(snapshot)
            shutil.rmtree(self._baselines.of_snapshot(name), ignore_errors=True)

    async def clear_drafts(self) -> None:
        """Delete what is left of snapshots that were cut off, for ever: an engine finishes a dead caller's image."""
        pause, baselines = 1, set(self._baselines.snapshots())
        while True:
            # The engine may be down, or a helper may still hold a volume.
            with contextlib.suppress(StockadeError):
                await self._snapshots.clear_drafts()
                for name in sorted(baselines):
                    await self._clear_baseline(name)
                    baselines.remove(name)
            await asyncio.sleep(pause)
            pause = min(2 * pause, _CLEARING_SECONDS)

    async def fork(
        self, sandbox: str, count: int, ttl: float | None, actor: Actor, gone: Callable[[], bool]
    ) -> list[Record]:
        """All of them, or none."""
        async with self._records.lock(sandbox):
            record = self._copyable(sandbox)
            request, made, turns = self._like(record, ttl), list[Record](), asyncio.Semaphore(_FORKS_AT_ONCE)
            if count > (left := self._config.ceilings.sandboxes - len(capacity.taking_room(self._records))):
                raise NoCapacity(
                    f"No capacity for {count} forks: {max(left, 0)} more sandboxes fit. Ask for fewer, or raise "
                    "ceilings.sandboxes in config.yaml."
                )
            failures: list[Exception] = []

            async def one(lent: Snapshot) -> None:
                async with turns:
                    try:
                        if not (failures or gone()):
                            made.append((await self._on_demand.create(None, request, actor, 0, gone, lent))[0])
                    except Exception as error:
                        failures.append(error)

            try:
                async with self._snapshots.lend(record) as lent:
                    await asyncio.gather(*(one(lent) for _ in range(count)))
                if failures or gone():
                    raise next(iter(failures), Unavailable("The caller left."))
                self._records.note(sandbox, Note("sandbox.forked", {"forks": [each.name for each in made]}, actor.name))
            except Exception:
                await asyncio.gather(*(self._claims.release(each.name, each.owner, actor.name) for each in made))
                raise
        return made

    async def _take(self, sandbox: str, name: str, actor: str) -> Snapshot:
        baselines = self._baselines
        async with self._records.lock(sandbox):
            record = self._copyable(sandbox)
            await self._backend.check_room()
            baselines.share(baselines.of_sandbox(sandbox), baselines.of_snapshot(name))
            try:
                async with self._snapshots.lend(record) as lent:
                    snapshot = await self._snapshots.keep(lent.model_copy(update={"tenant": record.tenant}), name)
            except Exception:
                shutil.rmtree(baselines.of_snapshot(name), ignore_errors=True)
                raise
        self._records.report(sandbox, Note("snapshot.created", {"snapshot": name, "bytes": snapshot.bytes}, actor))
        return snapshot

    async def _clear_baseline(self, name: str) -> None:
        async with self._records.lock(f"snapshot/{name}"):
            if name not in (each.name for each in await self._snapshots.listing()):
                shutil.rmtree(self._baselines.of_snapshot(name), ignore_errors=True)

    def _copyable(self, name: str) -> Record:
        record = self._records.require(name)
        record.refuse_if_set_aside()
        if record.seed or not record.leased:
            raise Conflict(f"{name} has not got its files yet, or is being removed. Finish its `up`, or start it.")
        self._backend.gate(record).mark_used()
        return record

    def _like(self, record: Record, ttl: float | None) -> Request:
        """The same settings, keys and owner, with ports of its own."""
        spec, name = record.spec, record.name
        passed, secrets = self._vault.passed(name), self._vault.secrets(name)
        if (spec.pass_env and passed is None) or set(spec.secret_names) - secrets.keys():
            raise Conflict(f"The keys of {name} were held in memory, and are gone. Run `stockade start {name}`.")
        changes = {
            "image": record.terms.agent_image.reference if spec.build or spec.snapshot else spec.image,
            "build": None,
            "snapshot": None,
            "ttl": ttl or spec.ttl,
            "ports": [{"host": 0, "agent": port.agent} for port in spec.ports],
        }
        return Request(
            SandboxSpec.parse(spec.model_dump(mode="json") | changes), passed or {}, secrets, tenant=record.tenant
        )
