"""Decodes the backslash escapes of $'...', printf and echo -e."""

import re

_ESCAPE = re.compile(r"\\([0-7]{1,3}|x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8}|c.|.)", re.S)
_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


def decode(text: str) -> str:
    # The shell keeps C strings, so a NUL ends the text.
    return _ESCAPE.sub(_character, text).partition("\0")[0]


def _character(match: re.Match[str]) -> str:
    kind, rest = match[1][0], match[1][1:]
    if kind in "01234567":
        return chr(int(match[1], 8) & 0xFF)
    if not rest:
        return _LETTERS.get(kind, match[0])
    if kind == "c":
        return chr(ord(rest) & 0x1F)
    code = int(rest, 16)
    return chr(code) if code < 0xD800 else "\ufffd"
