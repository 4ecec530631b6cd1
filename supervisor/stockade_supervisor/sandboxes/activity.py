"""Knows when each sandbox was last in use, for its idle timeout."""

import contextlib
from collections import Counter
from collections.abc import Iterator

from stockade_supervisor.backends.base import Backend
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Clock


class Activity:
    """A sandbox is in use while a command runs in it, and when its gate passes traffic."""

    def __init__(self, backend: Backend, clock: Clock) -> None:
        self._backend, self._clock = backend, clock
        self._commands: Counter[str] = Counter()

    @contextlib.contextmanager
    def using(self, record: Record) -> Iterator[None]:
        """It is not idle within this."""
        self._commands[record.name] += 1
        try:
            yield
        finally:
            self._commands -= Counter([record.name])
            if record.spec.idle_timeout:
                self._backend.gate(record).mark_used()

    def last(self, record: Record) -> float:
        """0 for a sandbox without an idle timeout."""
        if not (record.admitted and record.spec.idle_timeout):
            return 0.0
        return self._clock() if self._commands[record.name] else self._backend.gate(record).last_activity()
