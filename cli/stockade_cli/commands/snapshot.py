"""`stockade snapshot`: saves a sandbox's files."""

import json

import click

from stockade.client import routes


@click.command("snapshot")
@click.argument("name")
@click.argument("snapshot", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print it as `stockade snapshots --json` would.")
def command(name: str, snapshot: str | None, as_json: bool) -> None:
    """Save all of a sandbox's files on disk, and print the snapshot's name.

    The sandbox is held still meanwhile. `up --snapshot` starts another from it.

    \b
    Example:
      stockade snapshot demo prepared
    """
    row = routes.take_snapshot(name, snapshot).send()
    click.echo(json.dumps(row) if as_json else row["name"])
