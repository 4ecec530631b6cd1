"""`stockade deny`: turns a waiting request down."""

import json

import click

from stockade.client import routes


@click.command("deny")
@click.argument("approval_id", metavar="ID")
@click.option("--json", "as_json", is_flag=True, help="Print the id as JSON.")
def command(approval_id: str, as_json: bool) -> None:
    """Turn a request down. A caller that is waiting is told so.

    \b
    Example:
      stockade deny 3f9a01c2
    """
    denied = routes.deny(approval_id).send()
    click.echo(json.dumps(denied) if as_json else f"Denied {denied['id']}.")
