"""What a sandbox sends, readable like a file and within limits."""

import errno
from collections.abc import Iterator

from stockade.spec.units import format_size


def too_large(limit: int, source: str) -> OSError:
    return OSError(errno.EFBIG, f"Larger than the limit of {format_size(limit)}", source)


class Download:
    def __init__(self, stream: Iterator[bytes], limit: int | None, source: str) -> None:
        self._stream, self._limit, self.source = stream, limit, source
        self._piece = memoryview(b"")
        self._total = 0
        self.allowance: int | None = None
        """When set, how much more may be read. It bounds the parts of an archive that are held in memory."""

    def read(self, size: int) -> bytes:
        """Up to `size` bytes, and none only at the end."""
        while not self._piece:
            if (piece := next(self._stream, None)) is None:
                return b""
            self._piece = memoryview(piece)
        data, self._piece = bytes(self._piece[:size]), self._piece[size:]
        self._total += len(data)
        if self._limit is not None and self._total > self._limit:
            raise too_large(self._limit, self.source)
        if self.allowance is not None:
            self.allowance -= len(data)
            if self.allowance < 0:
                raise self.damaged("a header is too long")
        return data

    def damaged(self, why: object) -> OSError:
        return OSError(errno.EIO, f"The sandbox sent a damaged archive ({why})", self.source)
