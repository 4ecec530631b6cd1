"""Keeps the newest output of one stream, in files named STREAM.OFFSET. Standard library only."""

import contextlib
import os
from collections import deque
from collections.abc import Sequence


class Ring:
    """The last `most` bytes of a stream, and at most a quarter more."""

    def __init__(self, name: str, most: int, parts: Sequence[tuple[int, int]] = ()) -> None:
        """`parts` are the offset and the size of each file that is there already."""
        self._name, self._most = name, most
        self._starts = deque(start for start, _ in parts)
        self._file: int | None = None
        self._total = max(map(sum, parts), default=0)
        self.lost = False
        """Whether the disk has refused some of it."""

    def add(self, data: bytes, offset: int | None = None) -> None:
        """An `offset` beyond the end leaves a gap."""
        if offset is not None and offset > self._total:
            self.close()
            self._total = offset
        try:
            while data:
                written = os.write(self._current(), data)
                self._total, data = self._total + written, data[written:]
        except OSError:
            self.lost, self._total = True, self._total + len(data)
            self.close()
        while len(self._starts) > 1 and self._starts[1] <= self._total - self._most:
            with contextlib.suppress(OSError):
                os.unlink(f"{self._name}.{self._starts.popleft()}")

    def _current(self) -> int:
        if self._file is not None and self._total - self._starts[-1] >= self._most // 4 + 1:
            self.close()
        if self._file is None:
            # A full disk must not collect empty files.
            if self._starts and not os.stat(last := f"{self._name}.{self._starts[-1]}").st_size:
                os.unlink(last)
                self._starts.pop()
            self._file = os.open(f"{self._name}.{self._total}", os.O_WRONLY | os.O_CREAT, 0o600)
            self._starts.append(self._total)
        return self._file

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
        self._file = None
