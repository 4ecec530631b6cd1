"""What `doctor` is told, by a backend or by a check of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """One thing that was looked at."""

    name: str
    status: Literal["ok", "warn", "fail"]
    """`fail` is kept for what stops sandboxes from being deployed or used."""
    detail: str
    fix: str | None = None
    tried: bool = True


@dataclass(frozen=True)
class Diagnosis:
    """A backend's findings: on itself, and on what it needs of this host."""

    address: str = ""
    folder: Path | None = None
    """Where it keeps its data. None if it did not answer."""
    of_engine: Sequence[Finding] = ()
    of_host: Sequence[Finding] = ()


def from_error(name: str, error: object, status: Literal["warn", "fail"] = "fail") -> Finding:
    """Stockade's errors say what is wrong in one sentence, and the remedy after it."""
    detail, stop, fix = str(error).partition(". ")
    return Finding(name, status, detail + stop.strip(), fix or None)
