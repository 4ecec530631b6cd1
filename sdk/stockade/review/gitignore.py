"""Reads a .gitignore into rules that a helper container can follow without git."""

import re
from pathlib import Path

from wcmatch import glob

from stockade.loading.text_file import read_text

_AS_GIT = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX


def rules(file: Path) -> list[tuple[str, bool, bool]]:
    """Each is a regular expression for a path below the file, whether it ignores, and whether for folders only."""
    found = []
    for line in read_text(file, errors="surrogateescape").split("\n"):
        line = re.sub(r"(?<!\\) +$", "", line)
        pattern = line.removeprefix("!").removesuffix("/")
        if pattern.strip("/") and not line.startswith("#"):
            anchored = pattern.removeprefix("/") if "/" in pattern else f"**/{pattern}"
            for expression in glob.translate(anchored, flags=_AS_GIT)[0]:
                found.append((expression, not line.startswith("!"), line.endswith("/")))
    return found
