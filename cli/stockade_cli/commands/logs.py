"""`stockade logs`: what a sandbox's agent, gate or background process has printed."""

from collections.abc import Iterable

import click

from stockade.client import routes
from stockade.client.wire import Frame
from stockade.errors import InvalidInput
from stockade_cli.tty.escaping import writer
from stockade_cli.tty.streaming import EXIT_BROKEN_PIPE, STREAMS
from stockade_cli.views.text import plain


@click.command("logs")
@click.argument("name")
@click.option("-f", "--follow", is_flag=True, help="Go on printing until it ends.")
@click.option("--tail", type=click.IntRange(0), metavar="N", help="Only the last N lines.")
@click.option("--gate", is_flag=True, help="The gate's log instead of the agent's.")
@click.option("--process", metavar="ID", help="A background process's output, like 5f3c9a1e7b2d4c68.")
def command(name: str, follow: bool, tail: int | None, gate: bool, process: str | None) -> int:
    """Print what a sandbox's agent, or a background process, has written.

    On a terminal, control characters are shown as escapes. A pipe or a file gets the exact bytes.

    \b
    Example:
      stockade logs demo -f --tail 20
    """
    if process is None:
        frames: Iterable[tuple[Frame, bytes]] = routes.logs(name, follow=follow, tail=tail, gate=gate)
    elif gate or tail is not None:
        raise InvalidInput("--process takes neither --gate nor --tail. Pipe its output to `tail` instead.")
    else:
        frames = routes.process_output(name, process, {"mode": "follow" if follow else "now"})
    # An agent's stderr is as able to drive a terminal as its stdout.
    writers = {source: writer(descriptor) for source, descriptor in STREAMS.items()}
    try:
        for source, data in frames:
            if source is Frame.NOTICE:
                click.echo(f"stockade: {plain(data.decode())}", err=True)
            else:
                writers[source](data)
    except BrokenPipeError:
        return EXIT_BROKEN_PIPE
    return 0
