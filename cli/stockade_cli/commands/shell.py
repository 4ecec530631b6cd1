"""`stockade shell`: one command in a shell that keeps its state."""

from typing import Any

import click

from stockade_cli.command_flags import in_session
from stockade_cli.tty import sessions


@click.command("shell")
@click.argument("name")
@click.argument("text", metavar="COMMAND")
@in_session
def command(name: str, text: str, **flags: Any) -> int:
    """Run shell text in a session that keeps its folder, variables and functions.

    The session is opened on first use. A COMMAND of - is read from stdin. Exits as `stockade run` does.

    \b
    Examples:
      stockade shell demo 'cd /tmp; export A=1'
      stockade shell demo 'echo $A in $PWD'
    """
    return sessions.run("shell", name, text, flags)
