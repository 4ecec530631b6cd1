"""Decides what this supervisor may act on: a copy of a home has its id, and so names the same sandboxes."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from stockade.errors import StockadeError
from stockade.host.home import Home
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.backends.reservations import Reservations
from stockade_supervisor.journal import Journal
from stockade_supervisor.records.copies import RecordCopies
from stockade_supervisor.records.store import Records

_KIND, _PLACE = "home", "path"
_HOLDER = "the home"


async def take_ownership(*, home: Home, journal: Journal, backend: Backend, reservations: Reservations) -> str | None:
    """Become the one supervisor that acts under this id, or return why this folder can only be read."""
    known = journal.documents(_KIND).get(_PLACE)
    places = [*await backend.origins(search=not known), *([Path(known)] if known else [])]
    if original := _original(home, places):
        return (
            f"{home.path} is a copy of the home {original}, so it can only be read. Use that STOCKADE_HOME. To put "
            "this folder in its place, stop both supervisors and move that folder away."
        )
    if not reservations.take(_HOLDER, f"home {home.id}"):
        return (
            f"Another supervisor on this host serves a home with the id of {home.path}, so this one can only be "
            "read. Use that STOCKADE_HOME, or stop both supervisors and try again."
        )
    if known != str(home.path):
        # On a full disk the sandboxes' own folders still tell.
        with contextlib.suppress(StockadeError):
            journal.put(_KIND, _PLACE, str(home.path))
    return None


def served_engine(named: str, *, journal: Journal, records: Records, copies: RecordCopies) -> str:
    """While there are sandboxes, stay with their engine: any other would seem to have lost them all."""
    stored = journal.documents("home").get("engine")
    if copied := next((each.engine for found in copies.read().values() for each in found), None):
        named = copied
    elif stored and records.all():
        return str(stored)
    if stored != named:
        journal.put("home", "engine", named)
    return named


def _original(home: Home, places: Iterable[Path]) -> Path | None:
    """Another folder that has this id, or that cannot be shown not to. A home that was moved has left none."""
    for place in dict.fromkeys(places):
        try:
            if not place.samefile(home.path) and (place / "id").read_bytes().strip() == home.id.encode():
                return place
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return place
    return None
