"""`stockade env`: prepares a shell for plain `pulumi`."""

import json
import shlex

import click

from stockade.host.access import require_local, require_owner
from stockade.host.home import Home


@click.command("env")
@click.option("--json", "as_json", is_flag=True, help="Print the variables as one JSON object.")
def command(as_json: bool) -> None:
    """Print the variables that plain `pulumi` needs, installing Pulumi first if need be.

    State goes to files in STOCKADE_HOME, unless you have chosen a backend of your own.

    \b
    Example:
      eval "$(stockade env)" && pulumi up
    """
    require_local()
    require_owner(Home().path)

    from stockade_infra.stacks.shell import prepare_shell

    variables = prepare_shell(lambda notice: click.echo(f"stockade: {notice}", err=True))
    if as_json:
        click.echo(json.dumps(variables))
        return
    for name, value in variables.items():
        # The semicolon keeps the lines apart when the output is evaluated without quotes.
        click.echo(f"export {name}={shlex.quote(value)};")
