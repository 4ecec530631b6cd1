"""`stockade stop`: ends a sandbox's processes, and keeps the rest."""

import click


@click.command("stop")
@click.argument("name")
@click.option("--json", "as_json", is_flag=True, help="Print the sandbox as `stockade ls --json` would.")
def command(name: str, as_json: bool) -> None:
    """Stop a sandbox. Its data is kept, and its TTL runs on.

    \b
    Example:
      stockade stop demo
    """
    from stockade_cli.lifetime import change

    change(name, "stop", {}, as_json)
