"""`stockade write`: passes stdin on to a background process."""

import click

from stockade.client import routes
from stockade_cli.tty.streaming import stdin_pieces


@click.command("write")
@click.argument("name")
@click.argument("process", metavar="ID")
@click.option("--close", is_flag=True, help="End the process's input afterwards.")
def command(name: str, process: str, close: bool) -> None:
    """Send stdin to a background process.

    \b
    Example:
      echo yes | stockade write demo 5f3c9a1e7b2d4c68
    """
    for _ in routes.process_input(name, process, stdin_pieces(), close):
        pass
