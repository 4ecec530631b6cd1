"""Writes what an agent has printed, so that it cannot drive the terminal."""

import codecs
import os
import re
from collections.abc import Callable

from stockade_cli.tty.streaming import write_all
from stockade_cli.views.text import plain


def writer(descriptor: int) -> Callable[[bytes], None]:
    """On a terminal, control characters are shown as escapes. A pipe or a file gets the exact bytes."""
    if not os.isatty(descriptor):
        return lambda data: write_all(descriptor, data)
    decode = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode
    return lambda data: write_all(
        descriptor, re.sub(r"[^\t\n -~]+", lambda found: plain(found[0]), decode(data)).encode()
    )
