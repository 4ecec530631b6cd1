"""The bounded files in which decisions wait for the supervisor, and the mark of the latest traffic."""

import os
import time
from contextlib import suppress

from stockade_egress.contract import ACTIVITY_FILE
from stockade_egress.limits import Limits

_SUFFIX = ".jsonl"


class Spool:
    """Appends lines to segments whose names sort in writing order. It is full until the supervisor removes some."""

    def __init__(self, folder: str, limits: Limits) -> None:
        self._folder = folder
        self._limits = limits
        # Each process begins a segment of its own, since the last one may end in half a line.
        self._segment: int | None = None
        self._size = 0
        self._number = 0
        self._touched = float("-inf")

    def has_room(self) -> bool:
        try:
            return self._writable_segment() is not None
        except OSError:
            return False

    def append(self, line: str) -> bool:
        """Write the whole line, or nothing and return False."""
        data = line.encode() + b"\n"
        try:
            segment = self._writable_segment()
            if segment is None:
                return False
            if os.write(segment, data) < len(data):
                os.ftruncate(segment, self._size)
                return False
        except OSError:
            return False
        self._size += len(data)
        return True

    def mark_activity(self) -> None:
        now = time.monotonic()
        if now - self._touched < 0.9 * self._limits.sweep:
            return
        self._touched = now
        with suppress(OSError):
            descriptor = self._create(ACTIVITY_FILE)
            try:
                os.utime(descriptor)
            finally:
                os.close(descriptor)

    def close(self) -> None:
        if self._segment is not None:
            os.close(self._segment)
            self._segment = None

    def _writable_segment(self) -> int | None:
        segment = self._segment
        if segment is not None and self._size < self._limits.segment_size and os.fstat(segment).st_nlink:
            return segment
        self.close()
        used = 0
        for name in os.listdir(self._folder):
            if name.endswith(_SUFFIX):
                with suppress(FileNotFoundError, ValueError):
                    used += os.stat(f"{self._folder}/{name}").st_size
                    self._number = max(self._number, int(name.removesuffix(_SUFFIX)))
        if used + self._limits.segment_size > self._limits.spool_size:
            return None
        # The clock orders names when earlier segments are gone, and the count when the clock steps back.
        self._number = max(self._number + 1, time.time_ns())
        self._segment, self._size = self._create(f"{self._number:020}{_SUFFIX}"), 0
        return self._segment

    def _create(self, name: str) -> int:
        descriptor = os.open(f"{self._folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        with suppress(OSError):
            os.fchmod(descriptor, 0o644)
        return descriptor
