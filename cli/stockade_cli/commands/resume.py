"""`stockade resume`: lets a paused sandbox go on."""

import click

from stockade.client import routes
from stockade_cli.views.state import report


@click.command("resume")
@click.argument("name")
@click.option("--json", "as_json", is_flag=True, help="Print the sandbox as `stockade ls --json` would.")
def command(name: str, as_json: bool) -> None:
    """Let a paused sandbox go on.

    \b
    Example:
      stockade resume demo
    """
    report(routes.resume_sandbox(name).send(), as_json)
