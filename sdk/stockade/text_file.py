"""Reads a small text file however an editor saved it: UTF-8, UTF-16 or UTF-32, with any line ends."""

import codecs
import os
import re

from stockade.errors import InvalidInput
from stockade.units import MIB, format_size

MAX_FILE_BYTES = MIB

# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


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
    encoding = _encoding(data)
    try:
        text = _tidy(data.decode(encoding))
    except UnicodeDecodeError as error:
        line = _tidy(data[: error.start].decode(encoding)).count("\n") + 1
        message = f"Not valid {encoding.upper()} text. Save the file as UTF-8."
        raise InvalidInput(located(path, line, message)) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        message = "Holds a NUL byte, so it is binary or in mixed encodings. Save the file as UTF-8."
        raise InvalidInput(located(path, line, message))
    return text


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, the zero bytes of the first character tell: keys and comments start in ASCII.
    zeros = tuple(byte == 0 for byte in data[:4])
    by_zeros: dict[tuple[bool, ...], str] = {
        (False, True, True, True): "utf-32-le",
        (True, True, True, False): "utf-32-be",
        (False, True): "utf-16-le",
        (True, False): "utf-16-be",
    }
    return by_zeros.get(zeros) or by_zeros.get(zeros[:2], "utf-8")


def _tidy(text: str) -> str:
    # Joining files leaves byte-order marks at the start of later lines too.
    return re.sub("(?m)^\ufeff+", "", re.sub(r"\r\n?", "\n", text))
