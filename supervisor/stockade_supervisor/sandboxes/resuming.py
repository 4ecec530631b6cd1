"""Takes up the sandboxes when a supervisor starts, from a journal that may be restored, moved or empty."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from stockade.errors import StockadeError
from stockade.outcomes import State
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.journal import Journal
from stockade_supervisor.journal.queries import iso
from stockade_supervisor.records.copies import RecordCopies, RecordCopy
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Note, Records
from stockade_supervisor.tasks import Tasks

_NEWER = "The journal was behind this sandbox."
_UNCERTAIN = "Its record came out of a backup, and may be out of date."
_UNLISTED = "The journal did not know this sandbox."


class Knowledge(NamedTuple):
    """The best record at hand."""

    record: Record
    certain: bool
    """No later record can have existed."""


def best_known(stored: Record | None, copies: Sequence[RecordCopy], *, has_folder: bool) -> Knowledge:
    """The latest of the journal's record and its copies, and whether the supervisor may act on it. Pure."""
    latest = max([*filter(None, [stored]), *(copy.record for copy in copies)], key=lambda record: record.changed_at)
    if not latest.changed_at:
        # An earlier release wrote it, and kept no copies. Only one that runs, or goes with its data, is acted on.
        return Knowledge(latest, has_folder or not (latest.running or latest.on_demand))
    return Knowledge(latest, not latest.admitted or any(copy.current for copy in copies))


class Resumer:
    """Only for the supervisor that owns the home."""

    def __init__(
        self, backend: Backend, records: Records, copies: RecordCopies, journal: Journal, tasks: Tasks
    ) -> None:
        self._backend, self._records, self._copies = backend, records, copies
        self._journal, self._tasks = journal, tasks

    async def resume(self) -> None:
        """Bring the records up to date, and from now on keep their copies so."""
        with contextlib.suppress(StockadeError):
            self._journal.catch_up()
        copies = self._copies.read()
        self._records.on_change.append(self._copy)
        for name in sorted({*copies, *(record.name for record in self._records.all())}):
            await self._take_up(name, copies.get(name, []))
        if self._journal.behind or not self._records.all():
            await self._backend.find_unknown()

    def _copy(self, name: str) -> None:
        if record := self._records.get(name):
            self._copies.write(record, self._backend.address, self._backend.gate(record).identity())

    async def _take_up(self, name: str, copies: Sequence[RecordCopy]) -> None:
        stored = self._records.get(name)
        known = best_known(stored, copies, has_folder=self._copies.has_folder(name))
        record = self._backend.relocated(known.record)
        gate = self._backend.gate(record)
        swapped = any(copy.current and copy.inode != gate.identity() for copy in copies)
        if not (known.certain and record.changed_at):
            # Nothing vouches for the record's deadline, and a life is never shortened.
            record = dataclasses.replace(record, deadline=gate.latest_deadline(record.deadline))
        if not known.certain and record.state is not State.SET_ASIDE:
            record = self._records.set_aside(record, _UNCERTAIN)
        else:
            expires_at = iso(record.deadline) if record.started_at else None
            adopted = Note("sandbox.adopted", {"reason": _NEWER if stored else _UNLISTED, "expires_at": expires_at})
            self._records.adopt(record, *([] if known.record is stored else [adopted]))
        if record.running and swapped:
            self._tasks.spawn(self._remount(name), f"remount {name}")
        # Make again what a reboot has taken. The last supervisor may have been killed between the record and the gate.
        with contextlib.suppress(StockadeError, OSError):
            gate.open()
            if record.running:
                await gate.set_deadline(record.deadline)
            elif record.state is not State.SET_ASIDE:
                await gate.revoke()

    async def _remount(self, name: str) -> None:
        """Its gate sees no new deadline, and its decisions go unread. A repair starts it again."""
        async with self._records.lock(name):
            with contextlib.suppress(StockadeError):
                await self._backend.halt(self._records.require(name))
