"""`stockade start`: starts a stopped, expired or quarantined sandbox."""

from pathlib import Path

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
    from stockade.client.connection import call
    from stockade.spec.resolve import environment
    from stockade.spec.sandbox import check_name
    from stockade_cli.lifetime import change

    wanted = call("GET", f"/v1/sandboxes/{check_name(name)}")["lost_values"]
    # A sandbox that needs no variable does not depend on another tool's .env.
    variables = environment(Path.cwd()) if wanted else {}
    change(name, "start", {"values": {key: variables[key] for key in wanted if key in variables}}, as_json)
