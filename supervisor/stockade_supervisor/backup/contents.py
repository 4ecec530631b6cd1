"""The backup's format: a zip file with a manifest, the home's files, and a tar archive for each volume."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from stockade.host.home import Home
from stockade_supervisor.backends.status import SavedVolume

VERSION = 1
MANIFEST = "manifest.json"
JOURNAL = "home/journal.db"
PULUMI = "pulumi"
TEMPLATES = "templates"
_KEPT = re.compile(
    r"id|digest\.key|config\.yaml|policy\.yaml|journal\.db|templates/[\w-]+\.yaml|pulumi/(passphrase|(stacks|state)/.+)"
)


class Manifest(BaseModel, frozen=True):
    """What a backup holds."""

    version: int
    home_id: str
    made_at: str
    volumes: tuple[SavedVolume, ...] = ()


def is_kept(path: str) -> bool:
    """Whether a path below the home belongs in a backup. The rest is made again, or must not be put back."""
    return bool(_KEPT.fullmatch(path)) and os.path.normpath(path) == path


def home_files(home: Home) -> Iterator[Path]:
    """All but the journal, which only SQLite can copy while it is in use."""
    found = [*home.path.iterdir(), home.pulumi / "passphrase", *(home.path / TEMPLATES).glob("*")]
    found += [path for folder in ("stacks", "state") for path in (home.pulumi / folder).rglob("*")]
    locks = home.pulumi / "state/.pulumi/locks"
    for path in sorted(found):
        wanted = is_kept(str(path.relative_to(home.path))) and not path.is_relative_to(locks)
        if wanted and path.is_file() and path != home.database:
            yield path
