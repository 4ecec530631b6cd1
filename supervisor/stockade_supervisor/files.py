"""Writes the small files that agents and gates read, and finds their folders."""

import contextlib
import importlib.util
import os
import threading
from collections.abc import Mapping
from pathlib import Path

from stockade.errors import Unavailable
from stockade.host.home import Home
from stockade.plan import etc

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SPARE_DISK = 256 << 20
"""What is left free for the journal and the engine."""
_WRITE_SECONDS = 2.0


def gates_folder(home: Home) -> Path:
    """It has a folder for each sandbox, and for each run with a gate."""
    return home.path / "gates"


def package_folder(package: str) -> Path:
    found = importlib.util.find_spec(package)
    if found is None or found.origin is None:
        raise ModuleNotFoundError(package)
    return Path(found.origin).resolve().parent


def make_folder(folder: Path, mode: int) -> None:
    """With exactly this mode, whatever the umask. Missing parents are the owner's alone."""
    try:
        if not folder.parent.exists():
            make_folder(folder.parent, 0o700)
        folder.mkdir(exist_ok=True)
        folder.chmod(mode)
    except OSError as error:
        raise _cannot_write(folder, error) from error


def replace_file(file: Path, text: str) -> None:
    """A reader sees the old text or the new, whole. Readable by all: a private parent folder guards it."""
    draft = file.with_name(f".{file.name}.{threading.get_native_id()}.new")
    try:
        with draft.open("w") as out:
            os.fchmod(out.fileno(), 0o644)
            out.write(text)
        draft.replace(file)
    except OSError as error:
        raise _cannot_write(file, error) from error


def sync(file: Path) -> None:
    """Wait for the disk, so that not even a power cut takes back a file's last change, or its deletion."""
    for path in (file, file.parent):
        with contextlib.suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def ensure_file(file: Path, text: str) -> None:
    """A file that is right already is left alone, so that a repair needs no room on the disk."""
    with contextlib.suppress(OSError, ValueError):
        if file.read_text() == text:
            return
    replace_file(file, text)


def is_as_written(file: Path, written_at: float) -> bool:
    """Whether the file is the one written then. No copy or restore can set the time of its inode's last change."""
    return abs(file.stat().st_ctime - written_at) < _WRITE_SECONDS


def write_identity(folder: Path, uid: int, gid: int) -> None:
    """The agent's files for /etc, and an empty one to mask others with."""
    write_missing(folder, etc.placeholders(uid, gid) | {"empty": ""})


def write_missing(folder: Path, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        if not os.path.exists(f"{folder}/{name}"):
            make_folder(folder, 0o755)
            replace_file(folder / name, text)


def _cannot_write(path: Path, error: OSError) -> Unavailable:
    return Unavailable(f"Cannot write {path}: {error.strerror}. Check its disk and owner.")
