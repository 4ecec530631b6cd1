"""The messages between a supervisor and a pod's steward: a JSON object, and bytes.

A request has an `id` and an `op`. Its reply has the same `id`, and an `error` if it failed. Replies come in any order.
"""

import json
import struct
from collections.abc import Iterator
from typing import Any

VERSION = 1
PIECE_BYTES = 1 << 20
"""The most of a stream that one message carries."""
_LARGEST = 16 << 20
_HEAD = struct.Struct(">II")

Message = tuple[dict[str, Any], bytes]


def pack(fields: dict[str, Any], data: bytes = b"") -> bytes:
    text = json.dumps(fields).encode()
    return _HEAD.pack(len(text), len(data)) + text + data


class Unpacker:
    """Takes a stream in pieces of any size."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, piece: bytes) -> Iterator[Message]:
        """Raises ValueError for a stream that is none of this protocol."""
        buffer = self._buffer
        buffer += piece
        while len(buffer) >= _HEAD.size:
            text, data = _HEAD.unpack_from(buffer)
            if text + data > _LARGEST:
                raise ValueError("a message is too large")
            middle, end = _HEAD.size + text, _HEAD.size + text + data
            if len(buffer) < end:
                return
            fields, payload = json.loads(buffer[_HEAD.size : middle]), bytes(buffer[middle:end])
            del buffer[:end]
            if not isinstance(fields, dict):
                raise ValueError("a message is no object")
            yield fields, payload
