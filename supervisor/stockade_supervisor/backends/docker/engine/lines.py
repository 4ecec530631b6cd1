"""Splits the engine's events into lines. They hold labels and arguments, whose size any caller can choose."""

from collections.abc import AsyncIterator

LONGEST = 1 << 20


async def whole_lines(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A longer line is passed over, and is not held in memory meanwhile. The sweep finds whatever it was about."""
    line = bytearray()
    async for piece in pieces:
        *ends, rest = piece.split(b"\n")
        for end in ends:
            if len(line) + len(end) <= LONGEST:
                yield bytes(line + end)
            line.clear()
        if len(line) <= LONGEST:
            line += rest
