"""Keeps the end of what a build's steps print, from the progress messages of either builder."""

import base64
import re
from collections import defaultdict
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from stockade.errors import Unavailable

_KEPT_BYTES, _SHOWN_LINES = 4000, 20
# Field numbers of BuildKit's StatusResponse, Vertex and VertexLog.
_STEPS, _LOGS = 1, 3
_ID, _NAME, _ERROR, _TEXT = 1, 3, 7, 4


class BuildFailed(Unavailable):
    """A step of a Dockerfile failed. `lines` are the last that it printed."""

    def __init__(self, what: str, reason: str, lines: list[str]) -> None:
        self.reason, self.lines = reason, lines
        super().__init__(self.account(what))

    def account(self, what: str) -> str:
        return "\n".join((f"Building {what} failed: {self.reason}", *(f"  {line}" for line in self.lines)))


class BuildLog:
    """Follows a build's messages, to say which step failed and what it printed."""

    def __init__(self) -> None:
        self._printed: defaultdict[bytes, bytes] = defaultdict(bytes)
        self._failed_id, self._failed_name = b"", b""

    def add(self, message: dict[str, Any]) -> None:
        if message.get("id") == "moby.buildkit.trace":
            for number, data in _fields(base64.b64decode(message.get("aux") or "")):
                self._add_trace(number, dict(_fields(data)))
        elif (text := message.get("stream", "")).startswith("Step "):
            self._failed_name, self._printed[b""] = text.encode(), b""
        elif not text.startswith((" ---> ", "Removing intermediate container")):
            self._keep(b"", text.encode())

    def last_lines(self) -> list[str]:
        """The failed step, and the end of its output."""
        printed = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", self._printed[self._failed_id].decode(errors="replace"))
        lines = [line for line in printed.splitlines() if line.strip()][-_SHOWN_LINES:]
        return list(filter(None, [self._failed_name.decode(errors="replace").strip(), *lines]))

    def _add_trace(self, number: int, entry: dict[int, Any]) -> None:
        if number == _LOGS:
            self._keep(entry[_ID], entry.get(_TEXT, b""))
        # Steps that run beside the one that fails are cancelled.
        elif number == _STEPS and _ERROR in entry and not entry[_ERROR].endswith(b"context canceled"):
            self._failed_id, self._failed_name = entry[_ID], entry.get(_NAME, b"")

    def _keep(self, step: bytes, text: bytes) -> None:
        self._printed[step] = (self._printed[step] + text)[-_KEPT_BYTES:]


def _fields(data: bytes) -> list[tuple[int, Any]]:
    """A protobuf message's fields by number, which takes no schema."""
    fields: Any = UnknownFieldSet(Empty.FromString(data))
    return [(field.field_number, field.data) for field in fields]
