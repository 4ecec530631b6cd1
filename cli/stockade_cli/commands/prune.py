"""`stockade prune`: frees what no sandbox has needed for a while."""

import json
import os

import click

from stockade.client import answers, routes
from stockade.errors import Conflict, NotFound
from stockade.spec.units import parse_duration
from stockade_cli.views.layout import local_time, size, table


@click.command("prune")
@click.option("--older-than", default="7d", metavar="TIME", show_default=True, help="How long unused, like 12h.")
@click.option("--dry-run", is_flag=True, help="Only show what would go.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask. Without a terminal it never does.")
@click.option("--json", "as_json", is_flag=True, help="Print a list of `kind`, `name`, `bytes`, `since` and `removed`.")
def command(older_than: str, dry_run: bool, yes: bool, as_json: bool) -> None:
    """Delete old data of sandboxes that are down, old snapshots, and old built images.

    It first shows what would go. Whatever a sandbox still uses stays.

    \b
    Examples:
      stockade prune --dry-run
      stockade prune --older-than 30d
    """
    seconds = parse_duration(older_than)
    unused = routes.unused(seconds).send()
    cells = [
        (row["kind"], row["name"], size(row["bytes"]), local_time(row["since"], "%Y-%m-%d %H:%M")) for row in unused
    ]
    lines = (
        table([("KIND", "NAME", "SIZE", "SINCE"), *cells]) if unused else [f"Nothing is unused and {older_than} old."]
    )
    click.echo("\n".join(lines), err=as_json)
    still = []
    if unused and not dry_run:
        if os.isatty(0) and not yes:
            click.confirm("Delete these for good?", abort=True, err=True)
        # The question may have stood for long.
        still = [(row["kind"], row["name"], row["since"]) for row in routes.unused(seconds).send()]
    done = [{**row, "removed": (row["kind"], row["name"], row["since"]) in still and _removed(row)} for row in unused]
    if as_json:
        click.echo(json.dumps(done))
    elif unused and not dry_run:
        kept = [str(row["name"]) for row in done if not row["removed"]]
        click.echo(
            f"Deleted {len(done) - len(kept)} of {len(done)}." + f" In use after all: {', '.join(kept)}." * bool(kept)
        )


def _removed(row: answers.Unused) -> bool:
    try:
        if row["kind"] == "image":
            return routes.remove_image(row["name"]).send()["found"]
        if row["kind"] == "snapshot":
            routes.remove_snapshot(row["name"]).send()
            return True
        return row["kind"] == "volume" and routes.purge_volumes(row["name"], None).send()["purged"]
    except (Conflict, NotFound):
        return False
