"""Reads events. Each call has a connection of its own, so it can run in a thread."""

import array
import contextlib
import json
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from stockade_supervisor.journal.database import open_reader

MAX_EVENTS = 10_000


@dataclass(frozen=True)
class Filter:
    """Which events to read. A field that is None lets all through."""

    sandbox: str | None = None
    type: str | None = None
    """A type, or a family such as `egress`."""
    since: float | None = None
    after: int | None = None
    """With this id, the answer is the first events after it. Without, it is the last ones."""
    limit: int = 200
    tenant: str | None = None


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def read_events(path: Path, wanted: Filter) -> list[dict[str, Any]]:
    """Oldest first."""
    return list(events_by_id(path, find_ids(path, wanted)))


def events_by_id(path: Path, ids: Sequence[int]) -> Generator[dict[str, Any], None, None]:
    """Those that are still there."""
    query = "SELECT id, time, type, sandbox, actor, details FROM events WHERE id = ?"
    if ids:
        with contextlib.closing(open_reader(path)) as database:
            yield from (_event(*row) for number in ids for row in database.execute(query, (number,)))


def find_ids(path: Path, wanted: Filter) -> Sequence[int]:
    """In rising order."""
    with contextlib.closing(open_reader(path)) as database:
        first = (wanted.after or 0) + 1
        if wanted.since is not None:
            oldest = "SELECT min(id) FROM events INDEXED BY events_by_time WHERE time >= ?"
            found = database.execute(oldest, (wanted.since,)).fetchone()[0]
            if found is None:
                return []
            first = max(first, found)
        conditions = {"id >= ?": first, "sandbox = ?": wanted.sandbox, "+time >= ?": wanted.since}
        conditions["tenant = ?"] = wanted.tenant
        order = "DESC" if wanted.after is None else "ASC"
        limit = min(wanted.limit, MAX_EVENTS)
        rows = []
        # One indexed query for each type: asked for a family at once, SQLite would sort all of its events.
        for kind in _types(database, wanted.type) if wanted.type else [None]:
            used = {text: value for text, value in (conditions | {"type = ?": kind}).items() if value is not None}
            query = f"SELECT id FROM events WHERE {' AND '.join(used)}"
            rows += database.execute(f"{query} ORDER BY id {order} LIMIT ?", (*used.values(), limit)).fetchall()
    rows.sort(reverse=wanted.after is None)
    return array.array("q", sorted(number for (number,) in rows[:limit]))


def _types(database: Any, name: str) -> list[str]:
    found, last = [name], f"{name}."
    following = "SELECT min(type) FROM events WHERE type > ? AND type < ?"
    while last := database.execute(following, (last, f"{name}/")).fetchone()[0]:
        found.append(last)
    return found


def _event(number: int, when: float, kind: str, sandbox: str | None, actor: str, details: str) -> dict[str, Any]:
    return {
        "id": number,
        "time": iso(when),
        "type": kind,
        "sandbox": sandbox,
        "actor": actor,
        **json.loads(details),
    }
