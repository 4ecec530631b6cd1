"""The records of all sandboxes, kept in memory and written through to the journal."""

import asyncio
import contextlib
import dataclasses
import time
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from stockade.errors import Conflict, NotFound
from stockade.outcomes import State
from stockade_supervisor.actors import Actor
from stockade_supervisor.journal import Journal, JournalUnavailable
from stockade_supervisor.journal.database import RESTORE
from stockade_supervisor.journal.events import SUPERVISOR
from stockade_supervisor.records.record import ReadRecord, Record

_KIND = "sandbox"
_MOST_OWED = 10_000


Clock = Callable[[], float]
"""The time in seconds since 1970. Waits go by the event loop's own clock."""


class Note(NamedTuple):
    """An event that is recorded with a change to a record, or not at all."""

    type: str
    details: Mapping[str, Any] = {}
    actor: str = SUPERVISOR


class Records:
    """Each of `on_change` hears the name of a record that was stored or deleted."""

    def __init__(self, journal: Journal, clock: Clock = time.time, read: ReadRecord = Record.from_json) -> None:
        self._journal, self._clock = journal, clock
        self._records = self._stored(read)
        self._unsaved: set[str] = set()
        self._owed: deque[tuple[float, str | None, Note]] = deque(maxlen=_MOST_OWED)
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._pins: Counter[tuple[str, str]] = Counter()
        self.on_change: list[Callable[[str], object]] = []

    def all(self) -> list[Record]:
        return sorted(self._records.values(), key=lambda record: record.name)

    def seen_by(self, actor: Actor) -> list[Record]:
        return [record for record in self.all() if actor.sees(record.tenant)]

    def get(self, name: str) -> Record | None:
        return self._records.get(name)

    def require(self, name: str) -> Record:
        """Raises NotFound."""
        if record := self.get(name):
            return record
        raise _absent(name)

    @contextlib.contextmanager
    def pinned(self, name: str, tenant: str) -> Iterator[None]:
        """Raises NotFound unless it is this tenant's. Within the block, the name passes to nobody else.

        Otherwise a request that is slow, or waits, could outlast its sandbox and reach the next one of that name.
        """
        if self.require(name).tenant != tenant:
            raise _absent(name)
        self._pins[name, tenant] += 1
        try:
            yield
        finally:
            self._pins -= Counter([(name, tenant)])

    def check_unpinned(self, name: str, tenant: str | None) -> None:
        """Before a name is taken. Raises Conflict."""
        if any(pinned == name and holder != tenant for pinned, holder in self._pins):
            raise Conflict(f"The last owner of the name {name} is still using it. Try again, or choose another.")

    def lock(self, name: str) -> asyncio.Lock:
        """Held by whoever changes the record or what its backend holds of it."""
        return self._locks.setdefault(name, asyncio.Lock())

    def save(self, record: Record, *notes: Note) -> Record:
        """For a request, which changes nothing unless it is recorded."""
        self.flush()
        record = self._stamped(record)
        with self._journal.transaction():
            self._journal.put(_KIND, record.name, record.to_json())
            self.note(record.name, *notes)
        self._records[record.name] = record
        self._changed(record.name)
        return record

    def update(self, name: str, *notes: Note, **changes: Any) -> Record:
        """Like `save`, for some fields."""
        return self.save(dataclasses.replace(self._records[name], **changes), *notes)

    def begin_ttl(self, name: str, *notes: Note, **changes: Any) -> Record:
        """For a backend, just before it starts the agent: a slow start must not use up the TTL."""
        now = self._clock()
        return self.update(name, *notes, started_at=now, deadline=now + self._records[name].spec.ttl, **changes)

    def set_aside(self, record: Record, cause: str) -> Record:
        """Too little is known of it to act on. It is reported, and all of it is left as it is."""
        aside = dataclasses.replace(record, state=State.SET_ASIDE, cause=cause)
        return self.adopt(aside, Note("sandbox.set_aside", {"reason": cause}))

    def note(self, name: str, *notes: Note) -> None:
        """Journal events, or raise JournalUnavailable."""
        for note in notes:
            self._journal.record_at(note.type, self._clock(), name, note.actor, note.details)

    def insist(self, name: str, *notes: Note, **changes: Any) -> Record:
        """For deadlines and repairs, which a full disk must not hold up: the journal learns of them when it can."""
        return self.adopt(dataclasses.replace(self._records[name], **changes), *notes)

    def adopt(self, record: Record, *notes: Note) -> Record:
        """Like `insist`, for a whole record."""
        record = self._records[record.name] = self._stamped(record)
        self._unsaved.add(record.name)
        self.report(record.name, *notes)
        self._changed(record.name)
        return record

    def report(self, name: str | None, *notes: Note) -> None:
        """Like `note`, but events that cannot be written now wait for `flush`."""
        self._owed.extend((self._clock(), name, note) for note in notes)
        with contextlib.suppress(JournalUnavailable):
            self.flush()

    def flush(self) -> None:
        """Write what the journal is owed."""
        if not (self._unsaved or self._owed):
            return
        with self._journal.transaction():
            for unsaved in self._unsaved:
                self._journal.put(_KIND, unsaved, self._records[unsaved].to_json())
            for when, name, note in self._owed:
                self._journal.record_at(note.type, when, name, note.actor, note.details)
        self._unsaved.clear()
        self._owed.clear()

    def delete(self, name: str, *notes: Note) -> None:
        """With its counters. Like `save`, it changes nothing unless it is recorded."""
        self.flush()
        with self._journal.transaction():
            self._journal.delete(_KIND, name)
            self._journal.drop_counters(name)
            self.note(name, *notes)
        del self._records[name]
        self._changed(name)

    def _stored(self, read: ReadRecord) -> dict[str, Record]:
        try:
            return {name: read(body) for name, body in self._journal.documents(_KIND).items()}
        except (ValueError, LookupError, TypeError) as error:
            raise JournalUnavailable(f"The journal {self._journal.path} has a damaged record. {RESTORE}") from error

    def _stamped(self, record: Record) -> Record:
        last = max(record.changed_at, self._records.get(record.name, record).changed_at)
        return dataclasses.replace(record, changed_at=max(time.time_ns(), last + 1))

    def _changed(self, name: str) -> None:
        for listener in self.on_change:
            listener(name)


class UnsavedRecords(Records):
    """Records in memory alone, with which a backend builds what is no sandbox yet. The journal hears of none."""

    def save(self, record: Record, *notes: Note) -> Record:
        return self.adopt(record)

    def flush(self) -> None:
        self._unsaved.clear()
        self._owed.clear()

    def delete(self, name: str, *notes: Note) -> None:
        del self._records[name]

    def _stored(self, read: ReadRecord) -> dict[str, Record]:
        return {}


def _absent(name: str) -> NotFound:
    return NotFound(f"There is no sandbox named {name}. `stockade ls` lists them.")
