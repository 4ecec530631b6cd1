"""One thing that `doctor` looked at."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warn", "fail"]
    """`fail` is kept for what stops sandboxes from being deployed or used."""
    detail: str
    fix: str | None = None
    tried: bool = True


def from_error(name: str, error: object, status: Literal["warn", "fail"] = "fail") -> Finding:
    """Stockade's errors say what is wrong in one sentence, and the remedy after it."""
    detail, stop, fix = str(error).partition(". ")
    return Finding(name, status, detail + stop.strip(), fix or None)
