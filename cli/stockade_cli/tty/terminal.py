"""Hands the user's terminal to a command in a sandbox, and takes it back."""

import contextlib
import os
import signal
import termios
import tty
from collections.abc import Callable, Iterator


def size() -> tuple[int, int] | None:
    """Rows and columns of the first standard stream that is a terminal."""
    for descriptor in (1, 0, 2):
        with contextlib.suppress(OSError):
            columns, rows = os.get_terminal_size(descriptor)
            if rows and columns:
                return rows, columns
    return None


@contextlib.contextmanager
def following_resizes(resize: Callable[[int, int], None]) -> Iterator[None]:
    def changed(*_: object) -> None:
        if now := size():
            resize(*now)

    before = signal.signal(signal.SIGWINCH, changed)
    try:
        yield
    finally:
        signal.signal(signal.SIGWINCH, before)


@contextlib.contextmanager
def raw_input() -> Iterator[None]:
    """Every key goes to the command, Ctrl-C too. Stdin that is no terminal is left alone."""
    if not os.isatty(0):
        yield
        return
    before = termios.tcgetattr(0)
    try:
        tty.setraw(0, termios.TCSADRAIN)
        yield
    finally:
        # This fails when the terminal has hung up.
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, before)
