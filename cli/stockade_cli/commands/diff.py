"""`stockade diff`: what an agent has changed in its workspace."""

import json

import click

from stockade_cli.tty.escaping import writer
from stockade_cli.views import changes


@click.command("diff")
@click.argument("name")
@changes.compared
@click.option("--json", "as_json", is_flag=True, help="Print `id`, `workspace`, `files`, `skipped` and `diff`.")
def command(name: str, max_size: str | None, ignored: bool, as_json: bool) -> None:
    """Show what the agent has changed in its workspace, in git's format.

    On a terminal, control characters are shown as escapes.

    \b
    Example:
      stockade diff demo
    """
    review = changes.fetch(name, max_size, ignored)
    if as_json:
        click.echo(
            json.dumps(changes.summary(review) | {"diff": b"".join(review.diff()).decode(errors="backslashreplace")})
        )
        return
    write = writer(1)
    for line in review.diff():
        write(line)
    if review.changes and review.folder:
        how = f"stockade apply {name} --id {review.id}" + " --ignored" * ignored
        click.echo(f"stockade: `{how}` applies exactly this.", err=True)
