"""Reads a background process's folder: its notes, and what its rings hold."""

import contextlib
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from stockade.client.wire import Frame
from stockade.errors import Unavailable
from stockade_supervisor.files import replace_file

K = TypeVar("K")
_FACTS = "facts.json"
_PIECE_BYTES = 1 << 16


def all_in(parent: Path, read: Callable[[Path, dict[str, Any]], K]) -> Iterator[K]:
    """What `read` makes of each folder and its facts. A damaged one is passed over."""
    for file in parent.glob(f"*/{_FACTS}"):
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            yield read(file.parent, json.loads(file.read_bytes()))


class KeptOutput:
    """The part of a `Detached` that all backends share. `facts` holds its `notes`, and the `most` that it keeps."""

    def __init__(self, folder: Path, facts: dict[str, Any]) -> None:
        self.id, self.lost_output = folder.name, False
        self.notes: Mapping[str, Any] = facts["notes"]
        self._folder, self._facts = folder, facts

    def store(self) -> None:
        """Raises Unavailable."""
        replace_file(self._folder / _FACTS, json.dumps(self._facts))

    @property
    def size(self) -> int:
        return sum(size for stream in (Frame.STDOUT, Frame.STDERR) for _, size in self._parts(stream))

    def length(self, stream: Frame) -> int:
        return max(map(sum, self._parts(stream)), default=0)

    def remember(self, **notes: Any) -> None:
        self.notes = self._facts["notes"] = {**self.notes, **notes}
        with contextlib.suppress(Unavailable):
            self.store()

    def read(self, stream: Frame, offset: int) -> tuple[int, bytes]:
        while parts := self._parts(stream):
            offset = max(offset, sum(parts[-1]) - self._facts["most"])
            if (start := next((start for start, size in parts if start + size > max(offset, start)), None)) is None:
                break
            offset = max(offset, start)
            # Its ring may have dropped it since the listing.
            with contextlib.suppress(FileNotFoundError), open(self._part(stream, start), "rb", buffering=0) as file:
                return offset, os.pread(file.fileno(), _PIECE_BYTES, offset - start)
        return offset, b""

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _part(self, stream: Frame, start: int | str) -> Path:
        return self._folder / f"{stream.name.lower()}.{start}"

    def _parts(self, stream: Frame) -> list[tuple[int, int]]:
        """The offset and the size of each file, in order."""
        parts = []
        with contextlib.suppress(FileNotFoundError):
            for file in self._folder.glob(self._part(stream, "*").name):
                with contextlib.suppress(FileNotFoundError):
                    parts.append((int(file.suffix[1:]), file.stat().st_size))
        return sorted(parts)
