"""`stockade kill`: ends a background process or a session."""

import json

import click

from stockade.client import routes
from stockade.errors import NotFound
from stockade_cli.commands.ps import state


@click.command("kill")
@click.argument("name")
@click.argument("process", metavar="ID")
@click.option("--json", "as_json", is_flag=True, help="Print the process as `stockade ps --json` would.")
def command(name: str, process: str, as_json: bool) -> None:
    """End a background process with all that it has started, or a session.

    \b
    Example:
      stockade kill demo 5f3c9a1e7b2d4c68
    """
    try:
        row = routes.kill_process(name, process).send()
    except NotFound:
        if process not in (session["id"] for session in routes.list_sessions(name).send()):
            raise
        routes.close_session(name, process).send()
        click.echo(json.dumps({"id": process, "running": False}) if as_json else f"The session {process} is closed.")
    else:
        click.echo(json.dumps(row) if as_json else f"The process {row['id']} has ended: {state(row)}.")
