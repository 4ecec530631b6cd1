"""A background process. The steward holds its streams, and the supervisor copies them whenever it has a link."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from stockade.client.wire import Frame
from stockade.errors import Refused, Unavailable
from stockade_supervisor.backends.ending import Ending
from stockade_supervisor.backends.kept.output import KeptOutput
from stockade_supervisor.backends.kept.ring import Ring
from stockade_supervisor.backends.kubernetes.execs.process import Remote, ending_of
from stockade_supervisor.backends.kubernetes.links import answers
from stockade_supervisor.backends.kubernetes.links.contact import Contact
from stockade_supervisor.backends.kubernetes.links.link import AgentEnded

_STREAMS = (Frame.STDOUT, Frame.STDERR)


class PodDetached(KeptOutput):
    """A `Detached`. Its `facts` also hold its `pod`, and at last its `ending`. `contact` is with the latest pod."""

    def __init__(self, folder: Path, facts: dict[str, Any], contact: Contact | None) -> None:
        super().__init__(folder, facts)
        self._contact = contact if contact and contact.uid == facts["pod"] else None

    async def ended(self) -> tuple[Ending | None, float]:
        while (contact := self._contact) and "ending" not in self._facts:
            try:
                await self._copy(
                    Remote(await contact.linked(), self.id, (self.length(_STREAMS[0]), self.length(_STREAMS[1])))
                )
            except AgentEnded:
                break
            except (Unavailable, Refused):
                await asyncio.sleep(0.2)
                await contact.changed.until(lambda: not self._contact or self._contact.link or self._contact.is_over)
        if not (self._contact and "ending" in self._facts):
            return None, time.time()
        told = answers.StreamEnding.model_validate(self._facts["ending"])
        self.lost_output = told.lost
        return ending_of(self._contact, told.trailer, began=True) if told.trailer else None, told.at

    async def write(self, pieces: AsyncIterator[bytes], *, close: bool) -> bool:
        with contextlib.suppress(AgentEnded):
            if self._contact:
                remote = Remote(await self._contact.linked(), self.id)
                async for piece in pieces:
                    if not await remote.write(piece):
                        return False
                # Input may be what has ended the command, which has then taken it.
                return await remote.write(b"", close=close) or not close or "ending" in self._facts
        return False

    async def _copy(self, remote: Remote) -> None:
        most = self._facts["most"]
        rings = {each: Ring(str(self._folder / each.name.lower()), most, self._parts(each)) for each in _STREAMS}
        try:
            while True:
                pulled = await remote.pull()
                for source, offset, data in remote.pieces(pulled):
                    rings[source].add(data, offset)
                if ending := pulled[0].ending:
                    break
        finally:
            for ring in rings.values():
                ring.close()
        self._facts["ending"] = ending.model_dump() | {"lost": ending.lost or any(r.lost for r in rings.values())}
        # Stored first, since the steward then forgets it.
        self.remember()
        await remote.close()
