"""Makes text from an agent or a command safe to show: it can move no cursor and hide nothing."""

import shlex
from collections.abc import Sequence


def plain(text: object, *, lines: bool = False) -> str:
    """Control and invisible characters, those that turn the writing direction included, become escapes."""
    return "".join(
        char if char.isprintable() or (lines and char == "\n") else char.encode("unicode_escape").decode()
        for char in str(text)
    )


def command_line(argv: Sequence[str]) -> str:
    """On one line, and quoted so that it shows where each argument ends."""
    return plain(shlex.join(argv))
