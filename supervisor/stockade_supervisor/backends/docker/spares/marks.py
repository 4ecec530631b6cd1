"""Tells on the engine which sandboxes were never anybody's, and removes those.

A spare's mark is an empty volume, made first and removed before a caller gets the sandbox. No restore of a journal or
of a home brings a mark back, so nobody's data is ever taken for a spare's.
"""

import asyncio

from stockade.plan import HOME_LABEL, ROLE_LABEL, SANDBOX_LABEL, Volume
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.network.allocator import Allocator
from stockade_supervisor.backends.docker.storage.volumes import Storage
from stockade_supervisor.records.copies import RecordCopies
from stockade_supervisor.records.store import Records

MARK_ROLE = "spare"


class SpareMarks:
    """None of this is journalled."""

    def __init__(
        self,
        engine: Engine,
        records: Records,
        copies: RecordCopies,
        allocator: Allocator,
        storage: Storage,
        home_id: str,
    ) -> None:
        self._volumes, self._records, self._copies = engine.volumes, records, copies
        self._allocator, self._storage, self._home_id = allocator, storage, home_id
        # No sandbox has a dot in its name.
        self._prefix = f"stockade-{home_id}-{MARK_ROLE}."
        self._some_may_be_left = True

    async def mark(self, name: str) -> None:
        labels = {HOME_LABEL: self._home_id, SANDBOX_LABEL: name, ROLE_LABEL: MARK_ROLE}
        await self._volumes.create(Volume(self._prefix + name, {}, labels))

    async def unmark(self, name: str) -> None:
        try:
            await self._volumes.remove(self._prefix + name)
        except BaseException:
            self._some_may_be_left = True
            raise

    async def is_marked(self, name: str) -> bool:
        return await self._volumes.inspect(self._prefix + name) is not None

    async def remove(self, name: str) -> None:
        """All of a spare. Its mark goes last, so that a removal that is cut off is taken up again."""
        try:
            # Without its deadline it ends even if Docker does not answer.
            self._copies.discard(name)
            await self._allocator.remove_objects(name)
            await self._storage.remove_folders(name)
            await self._storage.remove_data(name)
            await self.unmark(name)
        except BaseException:
            self._some_may_be_left = True
            raise
        finally:
            self._allocator.release(name)

    async def clear_if_left(self, name: str) -> bool:
        """Remove a spare that nothing keeps any more, and return whether it was one. The caller holds its lock."""
        if not name or name in self._allocator.unrecorded or not await self.is_marked(name):
            return False
        if self._records.get(name):
            # Its claim was cut off. It ends by its record.
            await self.unmark(name)
            return False
        await self.remove(name)
        return True

    async def clear_all_left(self) -> None:
        """Those of a killed supervisor, and those whose removal has failed."""
        if not self._some_may_be_left:
            return
        marks = await self._volumes.named(self._prefix)
        self._some_may_be_left = False
        names = (mark.name.removeprefix(self._prefix) for mark in marks)
        if any(await asyncio.gather(*map(self._clear, names), return_exceptions=True)):
            self._some_may_be_left = True

    async def _clear(self, name: str) -> None:
        async with self._records.lock(name):
            await self.clear_if_left(name)
