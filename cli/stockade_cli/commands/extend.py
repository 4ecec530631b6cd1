"""`stockade extend`: moves a sandbox's deadline."""

import click


@click.command("extend")
@click.argument("name")
@click.argument("by", metavar="TIME")
@click.option("--reason", metavar="TEXT", help="Why, for the journal, like 'tests still running'.")
@click.option("--json", "as_json", is_flag=True, help="Print the sandbox as `stockade ls --json` would.")
def command(name: str, by: str, reason: str | None, as_json: bool) -> None:
    """Add time to a sandbox's deadline, up to its max_ttl.

    \b
    Example:
      stockade extend demo 30m --reason "tests still running"
    """
    from stockade.client import routes
    from stockade.spec.sandbox import check_name
    from stockade.spec.units import parse_duration
    from stockade_cli.views.state import report

    report(routes.extend_sandbox(check_name(name), parse_duration(by), reason).send(), as_json)
