"""Lets a full-screen view wait for its next frame or for the q key."""

import contextlib
import os
import select
import time
from collections.abc import Callable, Iterator

_STDIN = 0


@contextlib.contextmanager
def quit_key() -> Iterator[Callable[[float], bool]]:
    """Gives a function that waits for some seconds, and says whether the user has left."""
    try:
        import termios
        import tty
    except ImportError:
        # On Windows, Ctrl-C is the way out.
        has_keys = False
    else:
        has_keys = os.isatty(_STDIN)
    if not has_keys:
        yield _sleep
        return
    before = termios.tcgetattr(_STDIN)
    tty.setcbreak(_STDIN)
    try:
        yield _pressed
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(_STDIN, termios.TCSAFLUSH, before)


def _sleep(seconds: float) -> bool:
    time.sleep(seconds)
    return False


def _pressed(seconds: float) -> bool:
    if not select.select([_STDIN], [], [], seconds)[0]:
        return False
    keys = os.read(_STDIN, 64)
    return not keys or b"q" in keys.lower()
