"""`stockade check`: the policy's verdict on a command."""

import json
from typing import Any

import click

from stockade.client import routes
from stockade.client.command_requests import command_request
from stockade.outcomes import EXIT_REFUSED
from stockade_cli.command_flags import FLAGS_FIRST, given, judged
from stockade_cli.views.text import plain


@click.command("check", context_settings=FLAGS_FIRST)
@judged
@click.option("--policy", metavar="standard|unattended", help="The policy to judge by. Default: standard.")
@click.option("--json", "as_json", is_flag=True, help="Print the verdict, the rule and the reason as JSON.")
def command(as_json: bool, **flags: Any) -> int:
    """Show the policy's verdict on a command, and run nothing.

    Exits 0 for allow, and 126 for approve or block.

    \b
    Example:
      stockade check -- git push origin main
    """
    ruling = routes.check(command_request(**given(flags))).send()
    if warning := ruling.pop("warning", None):
        click.echo(f"stockade: warning: {plain(warning, lines=True)}", err=True)
    if as_json:
        click.echo(json.dumps(ruling))
    elif ruling["rule"]:
        click.echo(plain(f"{ruling['verdict']} ({ruling['rule']}): {ruling['reason']}", lines=True))
    else:
        click.echo(ruling["verdict"])
    return 0 if ruling["verdict"] == "allow" else EXIT_REFUSED
