"""A command under way: its id, the mark on its processes, and what the journal is to say of it."""

import asyncio
import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from stockade_supervisor.journal import Journal

UNDER_WAY = "command"


def new_id() -> str:
    return os.urandom(8).hex()


def mark(command_id: str) -> int:
    """A value in KiB for `ulimit -m`, which Linux ignores. Every descendant inherits it, whatever its session or
    environment, so it tells a command's processes from all others."""
    return (1 << 32) + int(command_id[:-8], 16)


def outer_id() -> str:
    """For a session. Its mark is above every command's, so that it can give each of its commands their own."""
    return f"1{new_id()}"


@dataclass
class Progress:
    """What a backend has to say about a command, beside its ending."""

    id: str = field(default_factory=new_id)
    isolation: str = ""
    warnings: list[str] = field(default_factory=list)
    pool: str | None = None
    """`hit` or `miss`."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Who asked for what, as the journal will have it."""
    report: Callable[[Mapping[str, Any]], None] = lambda _: None
    """Tells the caller."""
    queued_ms: float | None = None
    began: float | None = None
    """When the command was handed to its backend, by `time.monotonic`."""
    removal: asyncio.Future[None] | None = None
    """Of a run's place. The run keeps its turn until that is done."""

    @property
    def duration_ms(self) -> float:
        return round((time.monotonic() - self.began) * 1000, 1) if self.began else 0.0

    def note_under_way(self, journal: Journal) -> None:
        """Before the command starts, so that both sides can account for it if the supervisor is killed."""
        journal.put(UNDER_WAY, self.id, self.facts | {"isolation": self.isolation})
        self.report({"isolation": self.isolation, "profile": self.facts["profile"]})
