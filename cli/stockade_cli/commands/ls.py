"""`stockade ls`: the sandboxes of this home."""

import json

import click

from stockade.client import routes, sandboxes
from stockade.client.transport import Transport, finish
from stockade.errors import InvalidInput
from stockade.outcomes import State
from stockade_cli.views.layout import local_time, table, time_left
from stockade_cli.views.text import plain


@click.command("ls")
@click.option("--label", multiple=True, metavar="K[=V]", help="Only those with this label, like team=a.")
@click.option("--json", "as_json", is_flag=True, help="Print a list, with the Docker names too.")
def command(label: tuple[str, ...], as_json: bool) -> None:
    """List sandboxes, with their state, profile, time left and ports.

    \b
    Examples:
      stockade ls --label team=a
      stockade ls --json | jq -r '.[].name'
    """
    wanted = {key: value if equals else None for key, equals, value in (each.partition("=") for each in label)}
    if len(wanted) < len(set(label)):
        raise InvalidInput("--label names one key twice, and no sandbox has two values for it. Keep one.")
    rows = finish(sandboxes.listing(Transport(), wanted))
    status = routes.status().send()
    if status.get("read_only") or any(row["state"] == State.SET_ASIDE for row in rows):
        for problem in status["problems"]:
            click.echo(f"stockade: warning: {plain(problem, lines=True)}", err=True)
    if as_json:
        click.echo(json.dumps(rows))
        return
    if not rows:
        click.echo("No sandbox has those labels." if label else "No sandboxes. `stockade up NAME` makes one.")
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
