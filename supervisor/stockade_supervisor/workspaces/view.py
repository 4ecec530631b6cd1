"""Collects what a run sees: paths of the host, and stand-ins, which are files that Stockade puts in their place."""

import contextlib
import hashlib
import os
import tempfile
import time
from pathlib import Path

from stockade.errors import Unavailable
from stockade.plan import Mount
from stockade.plan.run import Workplace
from stockade_supervisor.files import make_folder
from stockade_supervisor.workspaces.pins import identity, is_nested

# A container keeps a removed stand-in, and a run that misses one writes it again.
_STAND_IN_SECONDS = 3600


class View:
    """A run's mounts, while they are being worked out."""

    def __init__(self, uid: int, gid: int, identity_folder: Path) -> None:
        self.uid, self.gid = uid, gid
        self.warnings: list[str] = []
        self.env: dict[str, str] = {}
        self._empty, self._stand_ins = identity_folder / "empty", identity_folder / "stand-ins"
        self._mounts: dict[str, Mount] = {}
        self._files: dict[str, tuple[int, ...]] = {}

    @property
    def place(self) -> Workplace:
        """A folder is mounted before what lies in it."""
        mounts = tuple(self._mounts[target] for target in sorted(self._mounts))
        return Workplace(self.uid, self.gid, mounts, tuple(self._files.items()), tuple(self.env.items()))

    def watch(self, path: Path) -> None:
        """No container that was started before a change to this file is used after it."""
        self._files[str(path)] = max(self._files.get(str(path), ()), identity(str(path), covered=True), key=len)

    def bind(self, source: Path, target: str, *, read_only: bool = True) -> None:
        mount = self._mounts[target] = Mount(str(source), target, read_only=read_only)
        self._files.setdefault(mount.source, identity(mount.source, covered=is_nested(mount)))

    def cover(self, path: Path, target: str, content: bytes = b"", *, executable: bool = False) -> None:
        """`target` is where the run would otherwise see `path`."""
        self.watch(path)
        self.provide(target, content, executable=executable)

    def cover_folder(self, path: Path, target: str) -> None:
        self.watch(path)
        if not (hollow := self._empty.with_name("empty-folder")).exists():
            make_folder(hollow, 0o755)
        self.bind(hollow, target)

    def provide(self, target: str, content: bytes, *, executable: bool = False) -> None:
        """A stand-in is named for its content, so other content makes another place, and the pool starts anew."""
        mode = 0o755 if executable else 0o644
        file = self._stand_ins / f"{hashlib.sha256(content).hexdigest()}-{mode:o}" if content or executable else None
        if file and not file.exists():
            self._write(file, content, mode)
        self.bind(file or self._empty, target)

    def _write(self, file: Path, content: bytes, mode: int) -> None:
        make_folder(self._stand_ins, 0o700)
        in_use = {mount.source for mount in self._mounts.values()}
        for old in self._stand_ins.iterdir():
            with contextlib.suppress(OSError):
                if str(old) not in in_use and time.time() - old.stat().st_mtime > _STAND_IN_SECONDS:
                    old.unlink()
        try:
            with tempfile.NamedTemporaryFile(dir=self._stand_ins, delete=False) as draft:
                os.fchmod(draft.fileno(), mode)
                draft.write(content)
            os.replace(draft.name, file)
        except OSError as error:
            raise Unavailable(f"Cannot write {file}: {error.strerror}. Check its disk and owner.") from error
