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
    from stockade.client import routes
    from stockade.spec.sandbox import check_name
    from stockade_cli.views.state import report

    report(routes.stop_sandbox(check_name(name)).send(), as_json)
