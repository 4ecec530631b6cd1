"""Removes an image that Stockade built once no sandbox and no container needs it."""

import contextlib

from stockade.errors import StockadeError
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.journal import Journal
from stockade_supervisor.records.store import Note, Records

_KIND = "unwanted image"


class UnwantedImages:
    """One that is still in use is kept in the journal, and tried again each time that `discard` is called."""

    def __init__(self, engine: Engine, journal: Journal, records: Records, home_id: str) -> None:
        self._images, self._journal, self._records = engine.images, journal, records
        self.prefix = f"stockade/build:{home_id}-"
        """A sandbox's name follows in the tag of what Pulumi builds, and a digest in that of what the SDK builds."""

    async def discard(self, *references: str) -> None:
        """A failure here fails no request."""
        journal = self._journal
        with contextlib.suppress(StockadeError):
            for reference in references:
                journal.put(_KIND, reference, True)
            for reference in journal.documents(_KIND):
                if await self._settle(reference):
                    journal.delete(_KIND, reference)

    async def is_needed(self, reference: str) -> bool:
        """Docker protects an image only while a container has it, and a repair may be about to make one."""
        image, is_last = await self._images.inspect(reference), len(await self._images.tags(reference) or ()) < 2
        needed = [record.admitted.agent_image for record in self._records.all() if record.admitted]
        return any(image and (each.reference == reference or (each.id == image.id and is_last)) for each in needed)

    async def _settle(self, reference: str) -> bool:
        """Return whether nothing more is to be done about it."""
        images, records = self._images, self._records
        tags = await images.tags(reference)
        # Its name has a sandbox again; or it is named by id, and a tag says that somebody wants it.
        if tags is None or records.get(reference.removeprefix(self.prefix)) or (tags and reference not in tags):
            return True
        if await self.is_needed(reference):
            return False
        if removed := await images.remove(reference):
            records.report(None, Note("image.removed", {"image": reference}))
        return removed
