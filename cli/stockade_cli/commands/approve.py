"""`stockade approve`: lets one waiting request run, once."""

import json

import click

from stockade.client import routes


@click.command("approve")
@click.argument("approval_id", metavar="ID")
@click.option("--json", "as_json", is_flag=True, help="Print the id and the token as JSON.")
def command(approval_id: str, as_json: bool) -> None:
    """Approve a request, and print its single-use token.

    A caller that is waiting goes on by itself. Any other repeats its request with the token.

    \b
    Example:
      stockade run -w . --approval "$(stockade approve 3f9a01c2)" -- git push
    """
    granted = routes.approve(approval_id).send()
    click.echo(json.dumps(granted) if as_json else granted["token"])
