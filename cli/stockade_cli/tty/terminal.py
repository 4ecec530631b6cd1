"""Hands the user's terminal to a command in a sandbox, and takes it back."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator

_LOOK_SECONDS = 0.25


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
    last, over = size(), threading.Event()

    def look(*_: object) -> None:
        nonlocal last
        if (now := size()) and now != last:
            resize(*(last := now))

    def watch() -> None:
        while not over.wait(_LOOK_SECONDS):
            look()

    with contextlib.ExitStack() as stack:
        if hasattr(signal, "SIGWINCH"):
            stack.callback(signal.signal, signal.SIGWINCH, signal.signal(signal.SIGWINCH, look))
        else:
            stack.callback(over.set)
            threading.Thread(target=watch, name="stockade terminal size", daemon=True).start()
        yield


@contextlib.contextmanager
def raw_input() -> Iterator[None]:
    """Every key goes to the command, Ctrl-C too. Stdin that is no terminal is left alone."""
    with contextlib.ExitStack() as stack:
        if os.isatty(0):
            try:
                stack.enter_context(_raw_terminal())
            except ImportError:
                from stockade_cli.tty.console import raw_console

                stack.enter_context(raw_console())
        yield


@contextlib.contextmanager
def _raw_terminal() -> Iterator[None]:
    import termios
    import tty

    before = termios.tcgetattr(0)
    try:
        tty.setraw(0, termios.TCSADRAIN)
        yield
    finally:
        # This fails when the terminal has hung up.
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, before)
