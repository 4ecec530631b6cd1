"""`stockade start`: starts a stopped, expired or quarantined sandbox."""

import click


@click.command("start")
@click.argument("name")
@click.option("--json", "as_json", is_flag=True, help="Print the sandbox as `stockade ls --json` would.")
def command(name: str, as_json: bool) -> None:
    """Start a sandbox again. After expiry this begins a new TTL.

    A reboot takes the sandbox's keys and pass_env values, which were held in memory.
    They are then read again from the environment, or from .env in this folder.

    \b
    Example:
      stockade start demo
    """
    from stockade.client import sandboxes
    from stockade.client.transport import Transport, finish
    from stockade.spec.sandbox import check_name
    from stockade_cli.views.state import report

    report(finish(sandboxes.start(Transport(), check_name(name))), as_json)
