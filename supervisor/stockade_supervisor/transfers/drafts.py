"""Sees to it that no upload's draft stays in a sandbox.

An upload's script removes its own draft, unless it is killed. So each draft is in the journal until it is known to be
gone, and is removed as soon as its place can be reached again.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator

from stockade.client.wire import Frame
from stockade.errors import StockadeError
from stockade_supervisor.actors import Actor
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.backends.process import Channel, call_off
from stockade_supervisor.backends.progress import new_id
from stockade_supervisor.journal import Journal, JournalUnavailable
from stockade_supervisor.records.store import Records
from stockade_supervisor.tasks import Tasks
from stockade_supervisor.transfers.script_run import Place, ScriptRun, ScriptRunner
from stockade_supervisor.transfers.scripts import TIDY

_KIND = "draft"
_INTERRUPT_SECONDS = 5
_SETTLE_SECONDS = 30


class Drafts:
    """A change to a sandbox's record may put its leftover drafts within reach."""

    def __init__(
        self, backend: Backend, records: Records, scripts: ScriptRunner, journal: Journal, tasks: Tasks
    ) -> None:
        self._backend, self._records, self._scripts = backend, records, scripts
        self._journal, self._tasks = journal, tasks
        self._uploads: dict[str, tuple[str, Channel, asyncio.Future[None]]] = {}
        self._left: dict[str, tuple[Place, str]] = {}
        self._sweeps: dict[str, asyncio.Task[None]] = {}
        self._stale: set[str] = set()
        records.on_change.append(self._sweep)

    def resume(self) -> None:
        """Take up the drafts that the last supervisor knew of."""
        for draft, (*place, name) in self._journal.documents(_KIND).items():
            self._left[draft] = Place(*place), name
            self._sweep(place[0])

    @contextlib.contextmanager
    def upload(self, run: ScriptRun, name: str) -> Iterator[str]:
        """Yield what the draft of this run is to be called. `name` is the upload's, if its place is a folder."""
        place, caller = run.place, run.caller
        draft, ended = f".stockade-{new_id()}", asyncio.get_running_loop().create_future()
        with contextlib.suppress(JournalUnavailable):
            self._journal.put(_KIND, draft, [*place, name])
        self._uploads[draft] = place.sandbox, caller, ended
        try:
            yield draft
        finally:
            del self._uploads[draft]
            ended.set_result(None)
            if run.relay.tidied or not run.relay.began:
                self._forget(draft)
            else:
                self._left[draft] = place, name
                self._sweep(place.sandbox)

    async def interrupt(self, sandbox: str, reason: str) -> None:
        """End its uploads, and give them a moment to remove their own drafts."""
        uploads = [(caller, ended) for name, caller, ended in self._uploads.values() if name == sandbox]
        for caller, _ in uploads:
            call_off(caller, reason)
        if uploads:
            await asyncio.wait([ended for _, ended in uploads], timeout=_INTERRUPT_SECONDS)

    async def settle(self, sandbox: str) -> None:
        """Remove those of its leftover drafts that can be reached now."""
        self._sweep(sandbox)
        if sweep := self._sweeps.get(sandbox):
            await asyncio.wait([sweep], timeout=_SETTLE_SECONDS)

    def _sweep(self, sandbox: str) -> None:
        if any(place.sandbox == sandbox for place, _ in self._left.values()):
            self._stale.add(sandbox)
            if sandbox not in self._sweeps:
                self._sweeps[sandbox] = self._tasks.spawn(self._remove_all(sandbox), "remove drafts")

    async def _remove_all(self, sandbox: str) -> None:
        try:
            while sandbox in self._stale:
                self._stale.remove(sandbox)
                for draft, (place, name) in list(self._left.items()):
                    with contextlib.suppress(StockadeError):
                        if place.sandbox == sandbox and await self._removed(draft, place, name):
                            self._forget(draft)
        finally:
            del self._sweeps[sandbox]

    async def _removed(self, draft: str, place: Place, name: str) -> bool:
        if (record := self._records.get(place.sandbox)) is None:
            # A later sandbox of this name may get the data.
            return not await self._backend.has_data(place.sandbox)
        if not record.admitted:
            return False
        run = ScriptRun(place, TIDY, _Nobody())
        await self._scripts.run(run, [draft, name])
        # One that the agent has locked away is the agent's, and no further attempt would get at it.
        return run.relay.tidied

    def _forget(self, draft: str) -> None:
        self._left.pop(draft, None)
        with contextlib.suppress(JournalUnavailable):
            self._journal.delete(_KIND, draft)


class _Nobody:
    """The caller of a script that the supervisor runs for itself."""

    actor = Actor(0, 0, "supervisor")
    gone = False

    def __init__(self) -> None:
        self.cancelled: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.on_resize: Callable[[int, int], None] | None = None

    async def stdin(self) -> AsyncIterator[bytes]:
        yield b""

    async def output(self, source: Frame, data: bytes) -> None:
        pass

    def notice(self, text: str) -> None:
        pass
