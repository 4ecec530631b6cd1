"""Turns what a caller gives as stdin, or as a file's content, into pieces of bytes."""

import functools
import io
import os
import stat
from collections.abc import Iterable, Iterator
from typing import Any

from stockade.errors import InvalidInput

PIECE_BYTES = 1 << 20


class Local:
    """Pieces from memory or from disk. Any others may be long in coming, and so are read by a thread of their own."""

    def __init__(self, pieces: Iterable[bytes], *, on_disk: bool) -> None:
        self._pieces, self.on_disk = pieces, on_disk

    def __iter__(self) -> Iterator[bytes]:
        """Small pieces are joined, since each costs a turn of the event loop or of a pool."""
        batch, size = [], 0
        for piece in self._pieces:
            batch.append(piece)
            if (size := size + len(piece)) >= PIECE_BYTES:
                yield b"".join(batch)
                batch, size = [], 0
        yield b"".join(batch)


def in_pieces(data: bytes | bytearray | memoryview) -> Local:
    """So that large data is never copied whole."""
    view = memoryview(data).cast("B")
    return Local((bytes(view[at : at + PIECE_BYTES]) for at in range(0, len(view), PIECE_BYTES)), on_disk=False)


def as_bytes(data: str | bytes | bytearray | memoryview) -> bytes | bytearray | memoryview:
    try:
        return data.encode() if isinstance(data, str) else data
    except UnicodeEncodeError:
        raise InvalidInput("The text holds a lone surrogate, which UTF-8 cannot express. Pass bytes.") from None


def stdin_pieces(stdin: Any) -> Iterable[bytes] | None:
    """None if stdin is to be closed."""
    if stdin is True:
        return iter(functools.partial(os.read, 0, PIECE_BYTES), b"")
    if isinstance(stdin, str | bytes | bytearray | memoryview):
        return in_pieces(as_bytes(stdin)) if len(stdin) else None
    if stdin is None or stdin is False:
        return None
    if read := getattr(stdin, "read1", None) or getattr(stdin, "read", None):
        pieces = map(_piece, iter(lambda: read(PIECE_BYTES) or None, None))
    elif isinstance(stdin, Iterable):
        pieces = map(_piece, stdin)
    else:
        raise InvalidInput("stdin: Expected bytes, text, an open file or an iterable of bytes.")
    if type(stdin) in (list, tuple, io.BytesIO, io.StringIO):
        return Local(pieces, on_disk=False)
    return Local(pieces, on_disk=True) if _is_regular_file(stdin) else pieces


def _is_regular_file(stdin: object) -> bool:
    """Only of the types that `open` gives: another may have a file's number, and still wait for something else."""
    if not isinstance(stdin, io.BufferedReader | io.BufferedRandom | io.TextIOWrapper | io.FileIO):
        return False
    try:
        return stat.S_ISREG(os.fstat(stdin.fileno()).st_mode)
    except (OSError, ValueError):
        return False


def _piece(data: object) -> bytes:
    if not isinstance(data, str | bytes | bytearray | memoryview):
        raise InvalidInput(f"stdin: Expected pieces of bytes or text, not {type(data).__name__}.")
    return bytes(as_bytes(data))
