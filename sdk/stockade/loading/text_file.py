"""The one reader of the text files that users write: UTF-8, UTF-16 or UTF-32, with any line ends."""

import json
import os
import re
from functools import partial

from stockade.errors import InvalidInput
from stockade.spec.units import MIB, format_size

MAX_FILE_BYTES = MIB


def located(path: str | os.PathLike[str], line: int, message: object) -> str:
    """The message, with the file and line that it is about."""
    return f"{os.fspath(path)}, line {line}: {message}"


def read_text(path: str | os.PathLike[str], errors: str = "strict", limit: int = MAX_FILE_BYTES) -> str:
    """The text of a file or pipe, with \\n line ends. `errors` is as for `bytes.decode`. Raises InvalidInput."""
    path = os.fspath(path)
    try:
        # Windows has no such path.
        with open(0, "rb", closefd=False) if path == "/dev/stdin" else open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(data) > limit:
        raise InvalidInput(f"{path} is larger than the limit of {format_size(limit)}. Is it the right file?")
    try:
        # JSON and YAML allow the same encodings, and tell them apart alike.
        text = data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        # A bad byte is refused below as a NUL is, with its line.
        text = error.object[: error.start].decode(error.encoding, errors) + "\0"
    # Joining files leaves byte-order marks at the start of later lines too.
    text, nul, _ = re.sub("(?m)^\ufeff+", "", re.sub(r"\r\n?", "\n", text)).partition("\0")
    if nul:
        message = "Not valid UTF-8 text: it is binary, or in another or mixed encodings. Save the file as UTF-8."
        raise InvalidInput(located(path, text.count("\n") + 1, message))
    return text


# Docker takes its own files with bytes that are not UTF-8, as in a Latin-1 comment, and tools generate large ones.
read_docker_text = partial(read_text, errors="surrogateescape", limit=16 * MIB)
