"""Puts a backup into a home that no supervisor serves. It overwrites no volume, and keeps the files it replaces."""

import asyncio
import contextlib
import os
import shutil
import sqlite3
import tempfile
import time
import zipfile
import zlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from stockade.errors import Conflict, InvalidInput, Unavailable
from stockade.host.home import Home
from stockade_supervisor.backup.contents import JOURNAL, MANIFEST, PULUMI, TEMPLATES, VERSION, Manifest, is_kept
from stockade_supervisor.daemon.listening import home_lock
from stockade_supervisor.daemon.wiring import open_backups
from stockade_supervisor.journal.database import MIGRATIONS, JournalUnavailable, checked_version
from stockade_supervisor.journal.mark import mark_as_restored, mark_file

_PIECE = 1 << 20
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError)


@dataclass
class Restored:
    """What a restore did, and what it left alone."""

    made_at: str
    replaced_in: str | None = None
    """The folder that now has the files which were replaced."""
    kept_pulumi_state: bool = False
    read_only: str | None = None
    """Why the folder is only a copy, if it is."""
    volumes_restored: list[str] = field(default_factory=list)
    volumes_kept: list[str] = field(default_factory=list)
    """Those that exist, and so are left as they are."""
    volumes_left_out: list[str] = field(default_factory=list)


def restore(home: Home, file: Path, *, with_volumes: bool) -> Restored:
    """A backup that is damaged anywhere changes nothing."""
    with _opened(file) as (zipped, manifest):
        if with_volumes and not manifest.volumes:
            raise InvalidInput(f"{file} has no volumes. Leave --volumes out, or use a backup that was made with it.")
        with home_lock(home):
            done = Restored(manifest.made_at)
            try:
                with tempfile.TemporaryDirectory(prefix=".restore-", dir=home.path) as scratch:
                    _unpack(zipped, file, Path(scratch))
                    _put_in_place(home, Path(scratch), manifest, done)
            except (OSError, sqlite3.Error) as error:
                raise Unavailable(f"Cannot restore into {home.path}: {error}. Check its disk and owner.") from error
            asyncio.run(_put_volumes(home, zipped, manifest, with_volumes, done))
    return done


@contextlib.contextmanager
def _opened(file: Path) -> Iterator[tuple[zipfile.ZipFile, Manifest]]:
    with contextlib.ExitStack() as held:
        try:
            zipped = held.enter_context(zipfile.ZipFile(file))
            manifest = Manifest.model_validate_json(zipped.read(MANIFEST))
            if manifest.version > VERSION:
                raise InvalidInput(f"{file} is from a newer Stockade. Upgrade Stockade.")
            for member in (JOURNAL, "home/id", *(volume.member for volume in manifest.volumes)):
                zipped.getinfo(member)
            if damaged := zipped.testzip():
                raise zipfile.BadZipFile(damaged)
        except InvalidInput:
            raise
        except OSError as error:
            raise InvalidInput(f"Cannot read {file}: {error.strerror}. Name a file from `stockade backup`.") from error
        except _DAMAGE as error:
            raise InvalidInput(
                f"{file} is damaged, cut short, or not from `stockade backup`. Nothing was changed. Use another backup."
            ) from error
        yield zipped, manifest


def _unpack(zipped: zipfile.ZipFile, file: Path, scratch: Path) -> None:
    for member in zipped.namelist():
        if member.startswith("home/") and is_kept(path := member.removeprefix("home/")):
            target = scratch / path
            target.parent.mkdir(parents=True, exist_ok=True)
            target.touch(0o600)
            with zipped.open(member) as source, open(target, "wb") as out:
                shutil.copyfileobj(source, out)
                out.flush()
                os.fsync(out.fileno())
    journal = scratch / JOURNAL.removeprefix("home/")
    try:
        checked_version(journal, len(MIGRATIONS))
    except JournalUnavailable as error:
        raise InvalidInput(
            f"The journal in {file} is damaged, or from a newer Stockade. Nothing was changed."
        ) from error
    with contextlib.closing(sqlite3.connect(journal)) as database, database:
        # This host's engine may have another address.
        database.execute("DELETE FROM documents WHERE kind = 'home' AND name = 'engine'")
    # The stacks may be behind the engine, so the next `up` of each begins with a refresh.
    for stack in scratch.glob(f"{PULUMI}/stacks/*/*/backend.json"):
        stack.with_name("unfinished").touch()


def _put_in_place(home: Home, scratch: Path, manifest: Manifest, done: Restored) -> None:
    is_another = (home.path / "id").exists() and home.id != manifest.home_id
    has_stacks = any(home.pulumi.glob("stacks/*/*/backend.json"))
    if is_another and (has_stacks or any(home.path.glob("gates/*"))):
        raise Conflict(
            f"{home.path} is another home ({home.id}, not {manifest.home_id}), and has sandboxes. "
            "Set STOCKADE_HOME to a new folder."
        )
    # Pulumi's state describes what exists now, so the newer one is the better.
    done.kept_pulumi_state = has_stacks or (not is_another and any(home.pulumi.glob("state/.pulumi/stacks/*/*.json")))
    # The templates' folder also has their keys, which no backup holds.
    kept = {PULUMI: done.kept_pulumi_state, TEMPLATES: (home.path / TEMPLATES).exists()}
    new = [path for path in sorted(scratch.iterdir()) if not kept.get(path.name)]
    # SQLite would apply the old journal's log to the new one.
    old = [*home.path.glob(f"{home.database.name}-*"), *([mark_file(home.database)] if is_another else [])]
    old += [home.path / path.name for path in new if not _is_same(path, home.path / path.name)]
    if old := [path for path in old if os.path.lexists(path)]:
        done.replaced_in = tempfile.mkdtemp(prefix=time.strftime("replaced-%Y%m%d-%H%M%S-"), dir=home.path)
        for path in old:
            path.rename(Path(done.replaced_in, path.name))
    mark_as_restored(home.database)
    for path in new:
        if not os.path.lexists(home.path / path.name):
            path.rename(home.path / path.name)


def _is_same(new: Path, old: Path) -> bool:
    return new.is_file() and old.is_file() and new.suffix != ".db" and new.read_bytes() == old.read_bytes()


async def _put_volumes(home: Home, zipped: zipfile.ZipFile, manifest: Manifest, wanted: bool, done: Restored) -> None:
    async with open_backups(home) as (backups, done.read_only):
        for volume in manifest.volumes:
            if done.read_only or not wanted:
                done.volumes_left_out.append(volume.name)
            elif await backups.exists(volume):
                done.volumes_kept.append(volume.name)
            else:
                await backups.fill(volume, _pieces(zipped, volume.member))
                done.volumes_restored.append(volume.name)


async def _pieces(zipped: zipfile.ZipFile, member: str) -> AsyncIterator[bytes]:
    with zipped.open(member) as source:
        while piece := source.read(_PIECE):
            yield piece
