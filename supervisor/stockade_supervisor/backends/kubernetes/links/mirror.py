"""Copies a gate's spool into a folder of the home, from which it is journalled as a Docker gate's is."""

import os
import re
from collections import defaultdict
from pathlib import Path

from stockade.errors import Unavailable
from stockade_egress.pod import layout
from stockade_supervisor.backends.kubernetes.links.answers import SEGMENT, PodState
from stockade_supervisor.files import make_folder


class Mirror:
    """Bytes that come twice go to the same place, so nothing is journalled twice."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def end(self) -> tuple[str, int]:
        """The last segment, and its size. The journal's reader never deletes that one."""
        last = max(self._folder.glob("*.jsonl"), default=None)
        return (last.name, last.stat().st_size) if last else ("", 0)

    def add(self, segment: str, offset: int, data: bytes) -> None:
        """Raises Unavailable on a full disk. The gate then keeps them."""
        if not (data and segment) or segment < self.end()[0]:
            return
        make_folder(self._folder, 0o700)
        try:
            with open(os.open(self._folder / segment, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.seek(offset)
                file.write(data)
        except OSError as error:
            raise Unavailable(f"Cannot write {self._folder}: {error.strerror}. Check its disk and owner.") from error

    def add_log(self, log: bytes) -> PodState | None:
        """Take what a gate has printed as it ended, and return its last state."""
        segments, state = defaultdict[str, list[bytes]](list), None
        for line in log.splitlines(keepends=True):
            if line.startswith(layout.SPOOL_LINE.encode()) and line.endswith(b"\n"):
                name, _, decision = line[len(layout.SPOOL_LINE) :].partition(b" ")
                segments[name.decode(errors="replace")].append(decision)
            elif line.startswith(layout.STATE_LINE.encode()):
                try:
                    state = PodState.model_validate_json(line[len(layout.STATE_LINE) :])
                except ValueError:
                    continue
        for segment, lines in sorted(segments.items()):
            if re.match(SEGMENT, segment):
                self.add(segment, 0, b"".join(lines))
        return state


def is_whole(log: bytes) -> bool:
    return log.endswith(f"{layout.LAST_LINE}\n".encode())


def is_for_supervisor(line: bytes) -> bool:
    return line.startswith(tuple(word.encode() for word in (layout.SPOOL_LINE, layout.STATE_LINE, layout.LAST_LINE)))
