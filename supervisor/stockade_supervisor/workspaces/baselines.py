"""Keeps what each sandbox's workspace was copied from, so that the agent's changes can be told.

A baseline is a folder of numbered bundles: first the copy, then each set of changes that was applied to the host.
Forks and snapshots share those files by hard links.
"""

import contextlib
import os
import re
import shutil
import time
from collections.abc import AsyncIterator
from pathlib import Path

from stockade.errors import NoCapacity, NotFound, Unavailable
from stockade.host.home import Home
from stockade_supervisor.files import SPARE_DISK, gates_folder, make_folder

_UNUSED_SECONDS = 6 * 3600


class Baselines:
    """An upload waits under an id until a sandbox takes it."""

    def __init__(self, home: Home) -> None:
        self._home, self._uploads = home, home.path / "uploads"

    def of_sandbox(self, name: str) -> Path:
        return gates_folder(self._home) / name / "baseline"

    def of_snapshot(self, name: str) -> Path:
        return self._home.path / "snapshots" / name

    def snapshots(self) -> list[str]:
        """The names of those that have one."""
        return [folder.name for folder in self.of_snapshot("").glob("*")]

    async def receive(self, pieces: AsyncIterator[bytes]) -> str:
        """Return the upload's id. Raises NoCapacity before the disk is full."""
        make_folder(self._uploads, 0o700)
        file = self._uploads / os.urandom(16).hex()
        try:
            with file.open("wb") as out:
                async for piece in pieces:
                    if shutil.disk_usage(self._uploads).free < SPARE_DISK:
                        raise OSError
                    out.write(piece)
        except BaseException as error:
            file.unlink(missing_ok=True)
            if isinstance(error, OSError):
                raise NoCapacity(
                    f"No capacity: the disk of {self._home.path} has no room for the workspace. "
                    "Free some space on it, as with `stockade prune`, or name a smaller folder."
                ) from error
            raise
        return file.name

    def add(self, name: str, upload: str, *, first: bool) -> None:
        """Make an upload the sandbox's `first` bundle, or else its next. Raises NotFound."""
        folder = self.of_sandbox(name)
        if first:
            shutil.rmtree(folder, ignore_errors=True)
            make_folder(folder, 0o700)
        try:
            self._upload(upload).rename(folder / str(len(os.listdir(folder))))
        except FileNotFoundError:
            raise NotFound("The upload of the workspace is gone. Try again.") from None

    def share(self, source: Path, target: Path) -> None:
        """Make `target` the same baseline. If the source is missing, so is the target."""
        shutil.rmtree(target, ignore_errors=True)
        if source.exists():
            make_folder(target, 0o700)
            try:
                for file in source.iterdir():
                    os.link(file, target / file.name)
            except OSError as error:
                raise Unavailable(f"Cannot write {target}: {error.strerror}. Check its disk and owner.") from error

    def drop(self, upload: str | None) -> None:
        if upload:
            self._upload(upload).unlink(missing_ok=True)

    def tidy(self) -> None:
        """Delete the uploads whose callers never came back."""
        for file in self._uploads.glob("*"):
            with contextlib.suppress(OSError):
                if file.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                    file.unlink()

    def _upload(self, upload: str) -> Path:
        return self._uploads / (upload if re.fullmatch("[0-9a-f]{32}", upload) else "none")
