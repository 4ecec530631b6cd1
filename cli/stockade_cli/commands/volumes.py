"""`stockade volumes`: the data that this home keeps."""

import json

import click

from stockade.client import routes
from stockade_cli.views.layout import local_time, size, table


@click.command("volumes")
@click.option("--json", "as_json", is_flag=True, help="Print a list of `sandbox`, `bytes`, `state` and more.")
def command(as_json: bool) -> None:
    """List the data of sandboxes with its size, also of those that are down.

    `cp NAME:PATH` reads one that is down. `down NAME --purge` and `prune` delete it.

    \b
    Example:
      stockade volumes
    """
    rows = routes.list_volumes().send()
    cells = [
        (row["sandbox"], row["state"], size(row["bytes"]), local_time(row["last_used"], "%Y-%m-%d %H:%M"))
        for row in rows
    ]
    lines = table([("SANDBOX", "STATE", "SIZE", "LAST USED"), *cells]) if rows else ["No volumes."]
    click.echo(json.dumps(rows) if as_json else "\n".join(lines))
