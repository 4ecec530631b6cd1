"""`stockade ls`: the sandboxes of this home."""

import json

import click

from stockade.client import routes
from stockade.outcomes import State
from stockade_cli.views.layout import local_time, table, time_left
from stockade_cli.views.text import plain


@click.command("ls")
@click.option("--json", "as_json", is_flag=True, help="Print a list, with the Docker names too.")
def command(as_json: bool) -> None:
    """List sandboxes, with their state, profile, time left and ports.

    \b
    Examples:
      stockade ls
      stockade ls --json | jq -r '.[].name'
    """
    rows = routes.list_sandboxes().send()
    status = routes.status().send()
    if status.get("read_only") or any(row["state"] == State.SET_ASIDE for row in rows):
        for problem in status["problems"]:
            click.echo(f"stockade: warning: {plain(problem, lines=True)}", err=True)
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
