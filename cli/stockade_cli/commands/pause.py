"""`stockade pause`: freezes a sandbox's processes."""

import click

from stockade.client import routes
from stockade_cli.views.state import report


@click.command("pause")
@click.argument("name")
@click.option("--json", "as_json", is_flag=True, help="Print the sandbox as `stockade ls --json` would.")
def command(name: str, as_json: bool) -> None:
    """Freeze a sandbox's processes. They keep their memory, and the TTL runs on.

    \b
    Example:
      stockade pause demo
    """
    report(routes.pause_sandbox(name).send(), as_json)
