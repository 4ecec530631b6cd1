"""Reads a .env file. Its values are secrets, so no message shows any part of a line."""

import io
import os
import re

from dotenv.parser import parse_stream

from stockade.errors import InvalidInput
from stockade.mistakes import listing
from stockade.text_file import located, read_text


def read_dotenv(path: str | os.PathLike[str]) -> dict[str, str]:
    """Values are literal: `$` expands nothing."""
    values: dict[str, str] = {}
    first: dict[str, int] = {}
    mistakes = []
    for binding in parse_stream(io.StringIO(read_text(path))):
        written, name, value = binding.original.string, binding.key, binding.value
        if name is None and not binding.error:
            continue
        # The parser counts the blank lines before an entry as part of it.
        line = binding.original.line + written.count("\n", 0, len(written) - len(written.lstrip()))
        if name is None or value is None or not re.fullmatch(r"[\w.-]+", name):
            mistakes.append(located(path, line, "Expected NAME=value, with any quotes closed."))
        elif values.setdefault(name, value) != value:
            message = f"Duplicate of the name on line {first[name]}, with another value. Keep one."
            mistakes.append(located(path, line, message))
        else:
            first.setdefault(name, line)
    if mistakes:
        raise InvalidInput(listing(mistakes))
    return values
