"""The one reader of the text files that users write: UTF-8, UTF-16 or UTF-32, with any line ends."""

import json
import os
import re

from stockade.errors import InvalidInput
from stockade.spec.units import MIB, format_size

MAX_FILE_BYTES = MIB


def located(path: str | os.PathLike[str], line: int, message: object) -> str:
    return f"{os.fspath(path)}, line {line}: {message}"


def read_text(path: str | os.PathLike[str]) -> str:
    """The file's text, with \\n for every line end. Pipes can be read too."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInput(f"Cannot read {os.fspath(path)}: {error.strerror}. Check the path.") from error
    if len(data) > MAX_FILE_BYTES:
        raise InvalidInput(
            f"{os.fspath(path)} is larger than the limit of {format_size(MAX_FILE_BYTES)}. Is it the right file?"
        )
    try:
        # JSON and YAML allow the same encodings, and tell them apart alike.
        text = _tidy(data.decode(json.detect_encoding(data)))
    except UnicodeDecodeError as error:
        line = _tidy(error.object[: error.start].decode(error.encoding)).count("\n") + 1
        message = f"Not valid {error.encoding.upper()} text. Save the file as UTF-8."
        raise InvalidInput(located(path, line, message)) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        message = "Holds a NUL byte, so it is binary or in mixed encodings. Save the file as UTF-8."
        raise InvalidInput(located(path, line, message))
    return text


def _tidy(text: str) -> str:
    # Joining files leaves byte-order marks at the start of later lines too.
    return re.sub("(?m)^\ufeff+", "", re.sub(r"\r\n?", "\n", text))
