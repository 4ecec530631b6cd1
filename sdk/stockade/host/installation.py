"""Tells one installed Stockade from another, so that a client knows when its supervisor is older than it is.

Two builds can have one version number. Then their code decides, and which of them was installed later.
"""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

HEADER = "Stockade-Installation"
_SERVING_PACKAGES = ("stockade", "stockade_supervisor", "stockade_egress")


class Installation(NamedTuple):
    """One build of Stockade. A supervisor sends its own in HEADER, for `staleness` to compare."""

    version: str
    digest: str
    """Of the code that a supervisor runs."""
    changed: int
    """When the last of its files was written, in nanoseconds."""

    def header(self) -> str:
        return " ".join(map(str, self))


@functools.cache
def this() -> Installation:
    """As it was at the first call."""
    import hashlib
    from importlib import metadata

    digest = hashlib.sha256()
    for path in _sources():
        with open(path, "rb") as file:
            digest.update(file.read())
    return Installation(metadata.version("stockade"), digest.hexdigest()[:16], _changed())


def staleness(header: str | None) -> str | None:
    """A sentence if the supervisor that sent this header is older than this code. 0.1.0 sends none."""
    if header is None:
        return "The supervisor is older than this Stockade."
    # Whatever is being removed or replaced at this moment cannot be compared.
    with contextlib.suppress(OSError, ImportError, ValueError):
        version, digest, changed = header.split()[:3]
        # The usual case, which every command meets, reads no file.
        if int(changed) == _changed():
            return None
        mine = this()
        if _numbers(version) < _numbers(mine.version):
            return f"The supervisor runs Stockade {version}, which is older than this {mine.version}."
        if _numbers(version) == _numbers(mine.version) and digest != mine.digest and int(changed) < mine.changed:
            return f"The supervisor runs an older build of Stockade {version} than this one."
    return None


def _numbers(version: str) -> list[int]:
    """The release, without such marks as rc1."""
    return [int(number) for number in re.split(r"[^\d.]", version)[0].split(".") if number]


def _changed() -> int:
    beside = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    versions = [f"{beside}/{name}/METADATA" for name in os.listdir(beside) if name.startswith("stockade-")]
    # Not the time of modification, which installers and copies carry over.
    return max(os.stat(path).st_ctime_ns for path in (*_sources(), *filter(os.path.exists, versions)))


def _sources() -> Iterator[str]:
    from importlib.machinery import PathFinder

    for package in _SERVING_PACKAGES:
        found = PathFinder.find_spec(package)
        for top in (found and found.submodule_search_locations) or ():
            yield from _python_files(top)


def _python_files(folder: str) -> Iterator[str]:
    with os.scandir(folder) as entries:
        ordered = sorted(entries, key=lambda entry: entry.name)
    for entry in ordered:
        if entry.name.endswith(".py"):
            yield entry.path
        elif entry.is_dir() and entry.name not in ("__pycache__", "_assets"):
            yield from _python_files(entry.path)
