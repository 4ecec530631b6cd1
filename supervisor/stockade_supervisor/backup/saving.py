"""Writes a backup. It runs in the caller's process, with or without a supervisor, and stops nothing."""

import contextlib
import os
import sqlite3
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

from stockade.client import routes
from stockade.client.wire import Frame
from stockade.errors import Conflict, NotFound, Unavailable
from stockade.host.access import require_owner
from stockade.host.home import Home
from stockade_supervisor.backends.status import SavedVolume
from stockade_supervisor.backup.contents import JOURNAL, MANIFEST, VERSION, Manifest, home_files
from stockade_supervisor.journal.database import MIGRATIONS, checked_version, open_reader
from stockade_supervisor.journal.queries import iso


def save(file: Path, *, volumes: bool, replace: bool, tell: Callable[[str], None]) -> Manifest:
    """The file appears whole or not at all, and is its owner's alone."""
    require_owner((home := Home()).path)
    if not home.database.exists():
        raise NotFound(f"{home.path} has no journal, so there is nothing to back up. Check STOCKADE_HOME.")
    if file.exists() and not (replace and file.is_file()):
        raise Conflict(f"{file} exists. Name a new file" + (", or give --force." if file.is_file() else "."))
    try:
        with tempfile.TemporaryDirectory(prefix=".backup-", dir=file.parent) as scratch:
            draft = Path(scratch, "draft")
            draft.touch(0o600)
            with open(draft, "wb") as out:
                with zipfile.ZipFile(
                    out, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
                ) as zipped:
                    _add_home(zipped, home, Path(scratch, "journal"))
                    saved = _add_volumes(zipped, tell) if volumes else ()
                    manifest = Manifest(version=VERSION, home_id=home.id, made_at=iso(time.time()), volumes=saved)
                    zipped.writestr(MANIFEST, manifest.model_dump_json(indent=1))
                out.flush()
                os.fsync(out.fileno())
            draft.replace(file)
    except (OSError, sqlite3.Error) as error:
        raise Unavailable(f"Cannot write the backup {file}: {error}. Check its folder and its disk.") from error
    return manifest


def _add_home(zipped: zipfile.ZipFile, home: Home, journal: Path) -> None:
    with contextlib.closing(open_reader(home.database)) as source, contextlib.closing(sqlite3.connect(journal)) as copy:
        checked_version(home.database, len(MIGRATIONS))
        source.backup(copy)
    zipped.write(journal, JOURNAL)
    journal.unlink()
    for path in home_files(home):
        # An update that is under way removes files of its own.
        with contextlib.suppress(FileNotFoundError):
            zipped.writestr(f"home/{path.relative_to(home.path)}", path.read_bytes())


def _add_volumes(zipped: zipfile.ZipFile, tell: Callable[[str], None]) -> tuple[SavedVolume, ...]:
    saved = []
    for volume in map(SavedVolume.model_validate, routes.list_backup_volumes().send()):
        try:
            with zipped.open(volume.member, "w", force_zip64=True) as member:
                for kind, data in routes.read_backup_volume(volume.name):
                    member.write(data if kind is Frame.STDOUT else b"")
        except NotFound:
            tell(f"{volume.sandbox} ended during the backup, and is left out.")
        else:
            saved.append(volume)
    return tuple(saved)
