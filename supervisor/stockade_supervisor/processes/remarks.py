"""Tells a session's own words from its commands' output, with which they share a stream.

A remark is one line: the byte 1, the session's token, a space and its text. It is shorter than what a pipe takes in
one piece, so no other writer can get into the middle of it.
"""

from collections.abc import Iterator

_LONGEST = 8192


class Remarks:
    """For one stream. It holds back only what could be the start of a remark."""

    def __init__(self, token: str) -> None:
        self._marker, self._held = f"\x01{token} ".encode(), b""

    def feed(self, data: bytes) -> Iterator[bytes | str]:
        """Yield output as bytes, and each remark as text."""
        first, *rest = (self._held + data).split(self._marker)
        self._held = b""
        for number, part in enumerate(rest, 1):
            yield first
            line, end, first = part.partition(b"\n")
            if not end and number == len(rest) and len(line) <= _LONGEST:
                self._held = self._marker + line
                return
            yield line.decode(errors="replace")
        start = first.rfind(b"\x01", -len(self._marker))
        if start >= 0 and self._marker.startswith(first[start:]):
            first, self._held = first[:start], first[start:]
        yield first
