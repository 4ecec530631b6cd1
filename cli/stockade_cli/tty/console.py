"""Makes a console of Windows act as a raw terminal, in UTF-8."""

import contextlib
import ctypes
from collections.abc import Iterator

_UTF8 = 65001
_MODES = {
    # Stdin: keys come as escape sequences, with no line editing, echo or Ctrl-C.
    -10: (0x0200, 0x0007),
    # Stdout: escape sequences are obeyed.
    -11: (0x0005, 0),
}
"""By standard handle, the bits to set and to clear."""


@contextlib.contextmanager
def raw_console() -> Iterator[None]:
    """Where there is no such console either, input stays line by line."""
    with contextlib.ExitStack() as restore:
        if libraries := getattr(ctypes, "windll", None):
            kernel = libraries.kernel32
            for number, (on, off) in _MODES.items():
                handle, mode = ctypes.c_void_p(kernel.GetStdHandle(number)), ctypes.c_ulong()
                if kernel.GetConsoleMode(handle, ctypes.pointer(mode)):
                    restore.callback(kernel.SetConsoleMode, handle, mode.value)
                    kernel.SetConsoleMode(handle, mode.value & ~off | on)
            restore.callback(kernel.SetConsoleCP, kernel.GetConsoleCP())
            restore.callback(kernel.SetConsoleOutputCP, kernel.GetConsoleOutputCP())
            kernel.SetConsoleCP(_UTF8)
            kernel.SetConsoleOutputCP(_UTF8)
        yield
