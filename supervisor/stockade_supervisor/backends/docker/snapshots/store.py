"""Snapshots on a Docker engine.

One volume holds a snapshot's folders, and an image tag holds its image. A second, empty volume is made last, and has
the snapshot's facts in a label. So the engine alone knows which snapshots are whole, whatever becomes of the journal.
"""

import contextlib
import dataclasses
import os
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from stockade.errors import Conflict, NoCapacity, StockadeError
from stockade.plan import HOME_LABEL, ROLE_LABEL, Image, Mount, Volume, profile
from stockade_supervisor.backends.copying.programs import BASELINE, is_full
from stockade_supervisor.backends.docker.engine import Engine, EngineRefused, SeenContainer
from stockade_supervisor.backends.docker.helpers.launcher import Helpers
from stockade_supervisor.backends.docker.images.unwanted import UnwantedImages
from stockade_supervisor.backends.docker.sandboxes.freezing import DockerFreezer
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.docker.snapshots import jobs
from stockade_supervisor.backends.docker.snapshots.filling import FREE_SPACE, agent_of, on_disk
from stockade_supervisor.backends.docker.storage.volumes import Storage
from stockade_supervisor.backends.status import Snapshot
from stockade_supervisor.journal import Journal
from stockade_supervisor.journal.masking import secret_values
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Records
from stockade_supervisor.workspaces.baselines import Baselines

_FACTS_LABEL = "stockade.snapshot"
_HELD_STILL = "held still"
_MOST_LAYERS = 100
"""Docker refuses an image with more than 125."""


class DockerSnapshots:
    """The `Snapshots` of a Docker engine."""

    def __init__(
        self,
        engine: Engine,
        file_jobs: jobs.FileJobs,
        helpers: Helpers,
        freezer: DockerFreezer,
        storage: Storage,
        unwanted: UnwantedImages,
        baselines: Baselines,
        records: Records,
        journal: Journal,
        home_id: str,
    ) -> None:
        self._engine, self._jobs, self._helpers, self._freezer = engine, file_jobs, helpers, freezer
        self._storage, self._unwanted, self._baselines = storage, unwanted, baselines
        self._records, self._journal, self._labels = records, journal, {HOME_LABEL: home_id, ROLE_LABEL: "snapshot"}
        self._facts, self._files = f"stockade-{home_id}-snapshot.", f"stockade-{home_id}-snapshot-files."
        self.tag_prefix = f"stockade/snapshot:{home_id}-"
        self.in_the_making: set[str] = set()
        """The volumes and the tags that no listed snapshot has yet."""

    async def listing(self) -> list[Snapshot]:
        found = []
        for volume in await self._engine.volumes.named(self._facts):
            with contextlib.suppress(ValidationError):
                found.append(Snapshot.model_validate_json(volume.labels.get(_FACTS_LABEL, "")))
        return found

    @contextlib.asynccontextmanager
    async def lend(self, record: Record) -> AsyncIterator[Snapshot]:
        box, image, tag = Placed.of(record), record.terms.agent_image, self.tag_prefix + os.urandom(8).hex()
        agent, plan = await agent_of(self._engine, box), box.plan()
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._let_go, tag)
            self.in_the_making.add(tag)
            self._journal.put(_HELD_STILL, box.name, True)
            stack.callback(self._forget_hold, box.name)
            await stack.enter_async_context(self._freezer.held_still(record))
            await stack.enter_async_context(self._storage.mountable(box))
            size = 0
            if not plan.agent.read_only:
                image, size = await self._commit(box, agent, tag)
            yield Snapshot(
                sandbox=box.name,
                created_at=time.time(),
                bytes=size,
                profile=box.spec.profile,
                image=image,
                reference=tag,
                workspace=box.spec.workspace,
                folders=on_disk(agent, plan),
            )

    async def keep(self, lent: Snapshot, name: str) -> Snapshot:
        volumes, files = self._engine.volumes, self._files + os.urandom(8).hex()
        mounts, sources = jobs.sources(lent.folders)
        mounts.append(Mount(files, "/to", read_only=False, kind="volume"))
        copies = [(source, f"/to/{number}") for number, source in enumerate(sources.values())]
        self.in_the_making.add(files)
        try:
            with _full_disk():
                await volumes.create(Volume(files, {}, self._labels))
                async with self._jobs.copier(mounts, copies=copies, measure=["/to"]) as helper:
                    size = await jobs.outcome(helper, FREE_SPACE)
                folders = {path: f"{files}/{number}" for number, path in enumerate(sources)}
                changes = {"name": name, "bytes": lent.bytes + size, "folders": folders}
                snapshot = lent.model_copy(update=changes | {"reference": await self._held_image(lent)})
                await volumes.create(
                    Volume(self._facts + name, {}, self._labels | {_FACTS_LABEL: snapshot.model_dump_json()})
                )
            return snapshot
        except Exception:
            with contextlib.suppress(StockadeError):
                await volumes.remove(self._facts + name)
                await volumes.remove(files)
            raise
        finally:
            self.in_the_making.remove(files)

    async def remove(self, snapshot: Snapshot) -> None:
        for volume in (self._facts + snapshot.name, *_volumes(snapshot)):
            await self._engine.volumes.remove(volume)
        if snapshot.reference.startswith(self.tag_prefix):
            await self._unwanted.discard(snapshot.reference)

    async def clear_drafts(self) -> None:
        for name in self._journal.documents(_HELD_STILL):
            async with self._records.lock(name):
                if (record := self._records.get(name)) and record.running and not record.paused:
                    await self._freezer.thaw(record)
                self._forget_hold(name)
        volumes = {each.name for each in await self._engine.volumes.named(self._files)} - self.in_the_making
        tags = set(await self._engine.images.named(self.tag_prefix)) - self.in_the_making
        whole = await self.listing()
        # Facts that cannot be read may be a newer release's, and own anything.
        if len(whole) == len(await self._engine.volumes.named(self._facts)):
            await self._unwanted.discard(*tags - {each.reference for each in whole})
            for volume in volumes.difference(*map(_volumes, whole)):
                await self._engine.volumes.remove(volume)

    @contextlib.asynccontextmanager
    async def compare(self, record: Record, order: Mapping[str, Any]) -> AsyncIterator[AsyncIterator[bytes]]:
        name = record.name
        async with contextlib.AsyncExitStack() as held:
            async with self._records.lock(name):
                volume = Placed.of(self._records.require(name)).plan().folders[profile.WORKSPACE]
                baseline = Mount(str(self._baselines.of_sandbox(name)), BASELINE)
                mounts = (Mount(volume.name, profile.WORKSPACE, kind="volume"), baseline)
                changes = await held.enter_async_context(self._jobs.scanner(mounts, order))
            yield changes

    async def _commit(self, box: Placed, agent: SeenContainer, tag: str) -> tuple[Image, int]:
        """The image with the agent's changes, and what that adds to the disk."""
        images, base = self._engine.images, box.terms.agent_image
        labels, before = box.plan().agent.labels, await images.stored(base.id)
        with _full_disk():
            # Docker stores a container's variables with every image that is committed from it.
            if box.spec.pass_env or secret_values(box.spec.env) or before is None or before.layers >= _MOST_LAYERS:
                await images.flatten(agent.id, tag)
                async with self._helpers.unstarted(tag) as ref:
                    if clean := await self._engine.containers.inspect(ref):
                        await images.commit(clean, tag, base, clean.labels)
                before = None
            else:
                await images.commit(agent, tag, base, labels)
        made, after = await images.inspect(tag), await images.stored(tag)
        if not (made and after):
            raise Conflict(f"The image {tag} was removed as soon as it was made. Try again.")
        return dataclasses.replace(base, id=made.id, reference=tag), max(after.size - (before.size if before else 0), 0)

    async def _held_image(self, lent: Snapshot) -> str:
        """An image without a name gets none: it would be deleted with that."""
        if not await self._engine.images.tags(lent.image.id):
            return lent.image.id
        repository, _, tag = lent.reference.partition(":")
        await self._engine.images.tag(lent.image.id, repository, tag)
        return lent.reference

    async def _let_go(self, tag: str) -> None:
        """Unless a snapshot has it, the image goes with the last fork."""
        self.in_the_making.remove(tag)
        with contextlib.suppress(StockadeError):
            if await self._engine.images.tags(tag) and tag not in (each.reference for each in await self.listing()):
                await self._unwanted.discard(tag)

    def _forget_hold(self, name: str) -> None:
        with contextlib.suppress(StockadeError):
            self._journal.delete(_HELD_STILL, name)


def _volumes(snapshot: Snapshot) -> set[str]:
    return {mount.source for mount in jobs.sources(snapshot.folders)[0]}


@contextlib.contextmanager
def _full_disk() -> Iterator[None]:
    try:
        yield
    except EngineRefused as error:
        if is_full(error.detail):
            raise NoCapacity(f"No capacity: the engine's disk is full, and nothing was copied. {FREE_SPACE}") from error
        raise
