"""Removes an image that Stockade built once no sandbox and no container needs it."""

import contextlib

from stockade.errors import StockadeError
from stockade_supervisor.records.store import Note
from stockade_supervisor.services import Services

_KIND = "unwanted image"


def prefix(services: Services) -> str:
    """A sandbox's name follows in the tag of what Pulumi builds, and a digest in that of what the SDK builds."""
    return f"stockade/build:{services.home_id}-"


async def discard(services: Services, *references: str) -> None:
    """One that is still in use is tried again each time that this is called. A failure here fails no request."""
    journal = services.journal
    with contextlib.suppress(StockadeError):
        for reference in references:
            journal.put(_KIND, reference, True)
        for reference in journal.documents(_KIND):
            if await _settle(services, reference):
                journal.delete(_KIND, reference)


async def _settle(services: Services, reference: str) -> bool:
    """Return whether nothing more is to be done about it."""
    images, records = services.engine.images, services.records
    tags = await images.tags(reference)
    # Its name has a sandbox again; or it is named by id, and a tag says that somebody wants it.
    if tags is None or records.get(reference.removeprefix(prefix(services))) or (tags and reference not in tags):
        return True
    # Docker protects an image only while a container has it, and a repair may be about to make one.
    needed = [record.admitted.agent_image for record in records.all() if record.admitted]
    image = await images.inspect(reference)
    if image and any(each.reference == reference or (each.id == image.id and len(tags) < 2) for each in needed):
        return False
    if removed := await images.remove(reference):
        records.report(None, Note("image.removed", {"image": reference}))
    return removed
