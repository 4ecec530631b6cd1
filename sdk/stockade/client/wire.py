"""The frames in which a command travels between a client and the supervisor.

A request's chunked body is one REQUEST frame, then the command's stdin, unframed; the end of the body is the
end of stdin. The response is any number of STDOUT, STDERR and NOTICE frames, then one RESULT or ERROR.
A client skips a kind of frame that it does not know.

A client that knows FACTS frames says so in the query, and a supervisor that will send them in a header. Release 0.1.0
does neither. Where both do, the client holds stdin back until the first, so that a waiting run's input takes no memory.
"""

import enum
import json
import os
import struct
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from stockade.errors import InvalidInput

ENGINE_HEADER = "Stockade-Engine"
FACTS_QUERY = "facts"
FACTS_HEADER = "stockade-facts"
WHOLE_QUERY = "whole"
"""Names the streams, like `stdout+stderr`, that go to a file or a pipe, and that no default is to cut."""
HEAD = struct.Struct(">BI")
MAX_REQUEST_BYTES = 16 << 20


class Frame(enum.IntEnum):
    REQUEST = 0
    STDOUT = 1
    STDERR = 2
    NOTICE = 3
    """Text from Stockade for the person at the terminal, such as a fallback warning."""
    RESULT = 4
    """JSON: the keys of a result, less the output."""
    ERROR = 5
    """JSON: an error of `stockade.errors`, to be raised."""
    FACTS = 6
    """JSON: the `isolation` and `profile` of a command that is about to begin. A later one replaces an earlier."""


def pack(kind: Frame, payload: bytes) -> bytes:
    return HEAD.pack(kind, len(payload)) + payload


def encode(request: object) -> bytes:
    """JSON, with paths, durations and spec models in their plain forms."""
    try:
        payload = json.dumps(request, default=_plain).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"An argument cannot be sent: {error}.") from None
    if len(payload) > MAX_REQUEST_BYTES:
        raise InvalidInput("The command is too long. Pass large data on stdin or in a file.")
    return payload


def _plain(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise TypeError(f"expected text, a number, a path, a list or a mapping, not {type(value).__name__}")
