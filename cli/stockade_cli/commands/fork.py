"""`stockade fork`: makes copies of a sandbox."""

import json

import click

from stockade.client import routes


@click.command("fork")
@click.argument("name")
@click.option("-n", "--count", type=click.IntRange(1), default=1, metavar="N", help="How many, like 5. Default: 1.")
@click.option("--ttl", metavar="TIME", help="How long each lives, like 20m. Default: the sandbox's own ttl.")
@click.option("--json", "as_json", is_flag=True, help="Print them as `stockade ls --json` would.")
def command(name: str, count: int, ttl: str | None, as_json: bool) -> None:
    """Start new sandboxes with the files and settings of this one, and print their names.

    Each has its own gate, ports and deadline. It is deleted with its data at that deadline, or by `down`.

    \b
    Example:
      stockade fork demo -n 5 --ttl 20m
    """
    rows = routes.fork(name, count, ttl).send()
    click.echo(json.dumps(rows) if as_json else "\n".join(row["name"] for row in rows))
