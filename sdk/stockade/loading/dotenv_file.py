"""Reads a .env file. Its values are secrets, so no message shows any part of a line."""

import io
import os
import re

from dotenv.parser import parse_stream

from stockade.errors import InvalidInput
from stockade.loading.lookalikes import disguise
from stockade.loading.text_file import located, read_text
from stockade.spec.mistakes import listing

MAX_LINES = 10_000


def read_dotenv(path: str | os.PathLike[str]) -> dict[str, str]:
    """Values are literal: `$` expands nothing. Raises InvalidInput, which lists the mistakes by line."""
    values: dict[str, str] = {}
    first: dict[str, int] = {}
    mistakes = []
    text = read_text(path)
    if text.count("\n") > MAX_LINES:
        raise InvalidInput(f"{os.fspath(path)} has more than {MAX_LINES:,} lines. Is it the right file?")
    # The parser takes quadratic time over a run of blanks.
    if gap := re.search(r"(?<!\s)[^\S\n]{200}", text):
        line = text.count("\n", 0, gap.start()) + 1
        raise InvalidInput(located(path, line, "Holds 200 or more blanks in a row. Remove them."))
    for binding in parse_stream(io.StringIO(text)):
        written, name, value = binding.original.string, binding.key, binding.value
        if name is None and not binding.error:
            continue
        # The parser counts the blank lines before an entry as part of it.
        line = binding.original.line + written.count("\n", 0, len(written) - len(written.lstrip()))
        if problem := disguise(name or written.strip().partition("=")[0]):
            mistakes.append(located(path, line, problem))
        elif name is None or value is None or not re.fullmatch(r"[\w.-]+", name):
            mistakes.append(located(path, line, "Expected NAME=value, with any quotes closed."))
        elif values.setdefault(name, value) != value:
            message = f"Duplicate of the name on line {first[name]}, with another value. Keep one."
            mistakes.append(located(path, line, message))
        else:
            first.setdefault(name, line)
    if mistakes:
        raise InvalidInput(listing(mistakes))
    return values
