"""Holds secret values in a private folder in memory. They survive the supervisor, but never reach a disk.

Others empty that folder too: a reboot does, and so does logind when a user's last session ends.
"""

import contextlib
import hashlib
import hmac
import json
import os
import shutil
import stat
from collections.abc import Collection, Mapping
from pathlib import Path

from stockade.errors import Refused
from stockade.host.home import Home
from stockade_egress import contract
from stockade_supervisor.files import make_folder, replace_file

MEMORY_FOLDER = Path("/dev/shm")
_PASSED_FILE = "passed.json"


class Vault:
    """The keys and `pass_env` values of a home's sandboxes, by sandbox."""

    def __init__(self, home: Home) -> None:
        self.root = MEMORY_FOLDER / f"stockade-{home.id}"
        self._key_file = home.path / "digest.key"
        self._known: dict[str, set[str]] = {}
        self._latest: dict[str, tuple[dict[str, str], dict[str, str] | None]] = {}
        if os.path.lexists(self.root):
            self._check_root()
            for folder in self.root.iterdir():
                self._remember(folder.name)

    def gate_folder(self, name: str) -> Path:
        return self.root / name / "gate"

    def prepare(self, name: str) -> None:
        with contextlib.suppress(FileExistsError):
            self.root.mkdir(mode=0o700)
        self._check_root()
        make_folder(self.gate_folder(name), 0o755)

    def store(self, name: str, secrets: Mapping[str, str], passed: Mapping[str, str] | None = None) -> None:
        """Replace its keys. With `passed` None, those values stay as they are."""
        self.prepare(name)
        replace_file(self.gate_folder(name) / contract.SECRETS_FILE, json.dumps(secrets))
        if passed is not None:
            replace_file(self.root / name / _PASSED_FILE, json.dumps(passed))
        self._remember(name)

    def secrets(self, name: str) -> dict[str, str]:
        return _read(self.gate_folder(name) / contract.SECRETS_FILE) or {}

    def passed(self, name: str) -> dict[str, str] | None:
        """The values of `pass_env`, or None if they were deleted."""
        return _read(self.root / name / _PASSED_FILE)

    def lacks(self, name: str, keys: Collection[str]) -> bool:
        """Only if that is certain: a file that cannot be opened just now may be whole."""
        with contextlib.suppress(OSError):
            return bool(keys) and not self.secrets(name).keys() >= set(keys)
        return False

    def restore(self, name: str) -> None:
        """Write deleted values again, if this process has seen them."""
        if name in self._latest:
            self.store(name, *self._latest[name])

    def forget(self, name: str) -> None:
        shutil.rmtree(self.root / name, ignore_errors=True)
        self._known.pop(name, None)
        self._latest.pop(name, None)
        with contextlib.suppress(OSError):
            self.root.rmdir()

    def known(self) -> set[str]:
        """Every value to mask, those that were rotated away included."""
        return set().union(*self._known.values())

    def digest(self, values: Mapping[str, str]) -> str:
        """Tells whether values have changed. Without the home's key, nobody can test a guess against it."""
        if not self._key_file.exists() or not self._key_file.stat().st_size:
            with open(self._key_file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(os.urandom(32))
        text = json.dumps(values, sort_keys=True).encode()
        return hmac.new(self._key_file.read_bytes(), text, hashlib.sha256).hexdigest()

    def _remember(self, name: str) -> None:
        secrets, passed = self.secrets(name), self.passed(name)
        self._known.setdefault(name, set()).update(secrets.values(), (passed or {}).values())
        if secrets:
            self._latest[name] = secrets, passed

    def _check_root(self) -> None:
        # Anybody can create names in the parent folder.
        found = self.root.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
            raise Refused(f"{self.root} is not this user's private folder, so it cannot hold keys. Remove it.")


def _read(file: Path) -> dict[str, str] | None:
    try:
        return dict(json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError):
        return None
