"""`stockade ls`: the sandboxes of this home."""

import json

import click

from stockade.connection import call
from stockade_cli.layout import local_time, table, time_left


@click.command("ls")
@click.option("--json", "as_json", is_flag=True, help="Print a list, with the Docker names too.")
def command(as_json: bool) -> None:
    """List sandboxes, with their state, profile, time left and ports.

    \b
    Examples:
      stockade ls
      stockade ls --json | jq -r '.[].name'
    """
    rows = call("GET", "/v1/sandboxes")
    if as_json:
        click.echo(json.dumps(rows))
        return
    if not rows:
        click.echo("No sandboxes. `stockade up NAME` makes one.")
        return
    cells = [
        (
            row["name"],
            row["state"],
            row.get("profile"),
            time_left(row["state"], row["expires_at"]),
            row["expires_at"] and local_time(row["expires_at"], "%Y-%m-%d %H:%M %Z"),
            ",".join(row["ports"]),
        )
        for row in rows
    ]
    click.echo("\n".join(table([("NAME", "STATE", "PROFILE", "LEFT", "EXPIRES", "PORTS"), *cells])))
