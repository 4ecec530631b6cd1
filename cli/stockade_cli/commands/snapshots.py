"""`stockade snapshots`: lists snapshots, or removes some."""

import json

import click

from stockade.client import routes
from stockade_cli.views.layout import local_time, size, table


@click.command("snapshots")
@click.option("--remove", multiple=True, metavar="SNAPSHOT", help="Delete one that no sandbox uses, like prepared.")
@click.option("--json", "as_json", is_flag=True, help="Print a list of those that there are, with `bytes`.")
def command(remove: tuple[str, ...], as_json: bool) -> None:
    """List snapshots with their size, or remove some.

    \b
    Examples:
      stockade snapshots
      stockade snapshots --remove prepared
    """
    for name in dict.fromkeys(remove):
        routes.remove_snapshot(name).send()
        if not as_json:
            click.echo(f"Removed the snapshot {name}.")
    if as_json:
        click.echo(json.dumps(routes.list_snapshots().send()))
    elif not remove:
        cells = [
            (
                row["name"],
                row["sandbox"],
                row["profile"],
                size(row["bytes"]),
                local_time(row["created_at"]),
                ",".join(row["used_by"]),
            )
            for row in routes.list_snapshots().send()
        ]
        lines = table([("NAME", "OF", "PROFILE", "SIZE", "TAKEN", "USED BY"), *cells])
        click.echo("\n".join(lines) if cells else "No snapshots. `stockade snapshot NAME` takes one.")
