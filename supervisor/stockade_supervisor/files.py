"""Writes the small files that containers read."""

import os
from pathlib import Path

from stockade.errors import Unavailable
from stockade.plan import profile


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
    draft = file.with_name(f".{file.name}.new")
    try:
        with draft.open("w") as out:
            os.fchmod(out.fileno(), 0o644)
            out.write(text)
        draft.replace(file)
    except OSError as error:
        raise _cannot_write(file, error) from error


def write_identity(folder: Path, uid: int, gid: int) -> None:
    """The files of `profile.identity_mounts`, and an empty one to mask others with."""
    for name, text in (profile.identity_files(uid, gid) | {"empty": ""}).items():
        if not os.path.exists(f"{folder}/{name}"):
            make_folder(folder, 0o755)
            replace_file(folder / name, text)


def _cannot_write(path: Path, error: OSError) -> Unavailable:
    return Unavailable(f"Cannot write {path}: {error.strerror}. Check its disk and owner.")
