"""`stockade apply`: brings a workspace's changes back to the host."""

import json

import click

from stockade.client.transport import finish
from stockade.errors import Conflict
from stockade_cli.views import changes
from stockade_cli.views.layout import table
from stockade_cli.views.text import plain


@click.command("apply")
@click.argument("name")
@click.option("--id", "seen", metavar="ID", help="Only the changes that `diff` has shown, like 9c1e5b7a3f2d8e40.")
@changes.compared
@click.option("--json", "as_json", is_flag=True, help="Print `id`, `workspace`, `files` and `skipped`.")
def command(name: str, seen: str | None, max_size: str | None, ignored: bool, as_json: bool) -> None:
    """Write the agent's changes into the folder that its workspace was copied from.

    All of them or none: if a file was also edited on the host, it is named, and nothing changes.
    Nothing is written outside the folder, into .git, to a .env file, or through a link.

    \b
    Example:
      stockade apply demo
    """
    review = changes.fetch(name, max_size, ignored)
    if seen is not None and seen != review.id:
        raise Conflict(
            f"Nothing was applied: these are not the changes that you saw. Run `stockade diff {name}` again."
        )
    finish(review.apply())
    if as_json:
        click.echo(json.dumps(changes.summary(review)))
    elif review.changes:
        lines = table([(change.kind, change.path) for change in review.changes], indent="  ")
        click.echo("\n".join([f"Applied to {plain(review.folder)}:", *lines]))
    else:
        click.echo(f"{name} has no changes to apply.")
