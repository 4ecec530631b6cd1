"""Journals the requests that the listener turns away, in such a way that no flood of them can fill the journal."""

import asyncio
from collections import Counter

from stockade_supervisor.records.store import Note, Records

WINDOW_SECONDS = 60.0

_Kind = tuple[str, str | None]
"""The cause, and the name of the token if it is a known one."""


class Refusals:
    """The first of a kind is journalled at once. Further ones become one event a minute, with their count."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._counts: Counter[_Kind] = Counter()
        self._addresses: dict[_Kind, str | None] = {}

    def note(self, cause: str, token: str | None, address: str | None) -> None:
        kind = cause, token
        is_first = kind not in self._addresses
        self._counts[kind] += 1
        self._addresses[kind] = address
        if is_first:
            self._close_window(kind)

    def flush(self) -> None:
        """When the supervisor stops."""
        for kind in list(self._counts):
            self._record(kind)

    def _close_window(self, kind: _Kind) -> None:
        if kind in self._counts:
            self._record(kind)
            asyncio.get_running_loop().call_later(WINDOW_SECONDS, self._close_window, kind)
        else:
            del self._addresses[kind]

    def _record(self, kind: _Kind) -> None:
        details = {
            "cause": kind[0],
            "token": kind[1],
            "count": self._counts.pop(kind),
            "address": self._addresses[kind],
        }
        self._records.report(None, Note("access.refused", details))
