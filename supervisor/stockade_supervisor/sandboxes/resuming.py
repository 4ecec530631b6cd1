"""Takes up the sandboxes when a supervisor starts, from a journal that may be restored, moved or empty."""

import contextlib
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from stockade.errors import StockadeError
from stockade.outcomes import State
from stockade_supervisor.backends.docker.network import gate
from stockade_supervisor.backends.docker.sandboxes import recovery
from stockade_supervisor.backends.docker.sandboxes.halting import halt
from stockade_supervisor.files import make_folder
from stockade_supervisor.journal.queries import iso
from stockade_supervisor.records.copies import RecordCopy, inode_of
from stockade_supervisor.records.store import Note, Record
from stockade_supervisor.sandboxes.claims import RUN_PREFIX
from stockade_supervisor.services import Services

_NEWER = "The journal was behind this sandbox."
_UNLISTED = "The journal did not know this sandbox."


class Knowledge(NamedTuple):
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


def resume(services: Services) -> None:
    with contextlib.suppress(StockadeError):
        services.journal.catch_up()
    copies = services.record_copies.read()
    services.records.on_change.append(services.copy_record)
    for name in sorted({*copies, *(record.name for record in services.records.all())}):
        _take_up(services, name, copies.get(name, []))
    for folder in services.gates_folder.glob(f"{RUN_PREFIX}*"):
        with contextlib.suppress(StockadeError):
            services.spools.follow(folder.name, folder / "spool", None)
            gate.discard(services, folder.name)


def _take_up(services: Services, name: str, copies: Sequence[RecordCopy]) -> None:
    stored = services.records.get(name)
    known = best_known(stored, copies, has_folder=(services.gates_folder / name).exists())
    record, notes = _at_home(services, known.record), []
    if not (known.certain and record.changed_at):
        # Nothing vouches for the record's deadline, and a life is never shortened.
        record = dataclasses.replace(record, deadline=gate.latest_deadline(record.claim, record.deadline))
    if not known.certain and record.state is not State.SET_ASIDE:
        record = dataclasses.replace(record, state=State.SET_ASIDE, cause=recovery.UNCERTAIN)
        notes.append(recovery.note(record))
    elif known.record is not stored:
        expires_at = iso(record.deadline) if record.started_at else None
        notes.append(Note("sandbox.adopted", {"reason": _NEWER if stored else _UNLISTED, "expires_at": expires_at}))
    if record.running and any(copy.current and copy.inode != inode_of(record) for copy in copies):
        services.tasks.spawn(_remount(services, name), f"remount {name}")
    services.records.adopt(record, *notes)
    # Make again what a reboot has taken. The last supervisor may have been killed between the record and the file.
    with contextlib.suppress(StockadeError, OSError):
        gate.prepare(services, record.claim)
        if record.running:
            gate.set_deadline(record.claim, record.deadline)
        elif record.state is not State.SET_ASIDE:
            gate.revoke_deadline(record.claim)


def _at_home(services: Services, record: Record) -> Record:
    """In a home that has moved, a link keeps good the path that the containers and Pulumi's state have."""
    folder, old = services.gates_folder / record.name, Path(record.claim.folder)
    if old == folder or os.path.exists(old):
        return record
    try:
        make_folder(folder, 0o700)
        old.parent.mkdir(parents=True, exist_ok=True)
        old.unlink(missing_ok=True)
        old.symlink_to(folder)
    except (StockadeError, OSError):
        return dataclasses.replace(record, claim=dataclasses.replace(record.claim, folder=str(folder)))
    return record


async def _remount(services: Services, name: str) -> None:
    """The gate's folder was swapped, so it sees no new deadline and its decisions go unread. A repair starts it."""
    async with services.records.lock(name):
        with contextlib.suppress(StockadeError):
            await halt(services, services.records.require(name))
