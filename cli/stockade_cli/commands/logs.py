"""`stockade logs`: what a sandbox's agent or gate has printed."""

import codecs
import os
import re
from collections.abc import Callable

import click

from stockade.client import routes
from stockade.client.wire import Frame
from stockade_cli.tty.streaming import EXIT_BROKEN_PIPE, STREAMS, write_all
from stockade_cli.views.text import plain


@click.command("logs")
@click.argument("name")
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the agent ends.")
@click.option("--tail", type=click.IntRange(0), metavar="N", help="Only the last N lines.")
@click.option("--gate", is_flag=True, help="The gate's log instead of the agent's.")
def command(name: str, follow: bool, tail: int | None, gate: bool) -> int:
    """Print what a sandbox's agent has written.

    On a terminal, control characters are shown as escapes. A pipe or a file gets the exact bytes.

    \b
    Example:
      stockade logs demo -f --tail 20
    """
    # An agent's stderr is as able to drive a terminal as its stdout.
    filters = {source: _escaper() for source, descriptor in STREAMS.items() if os.isatty(descriptor)}
    try:
        for source, data in routes.logs(name, follow=follow, tail=tail, gate=gate):
            if source is not Frame.NOTICE:
                write_all(STREAMS[source], filters[source](data) if source in filters else data)
    except BrokenPipeError:
        return EXIT_BROKEN_PIPE
    return 0


def _escaper() -> Callable[[bytes], bytes]:
    decode = codecs.getincrementaldecoder("utf-8")("backslashreplace").decode
    return lambda data: re.sub(r"[^\t\n -~]+", lambda found: plain(found[0]), decode(data)).encode()
