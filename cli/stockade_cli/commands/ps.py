"""`stockade ps`: a sandbox's background processes and sessions."""

import json

import click

from stockade.client import answers, routes
from stockade_cli.views.layout import local_time, table
from stockade_cli.views.text import command_line


@click.command("ps")
@click.argument("name")
@click.option("--json", "as_json", is_flag=True, help="Print a list of the processes, each with its `result`.")
def command(name: str, as_json: bool) -> None:
    """List a sandbox's background processes, and its open sessions.

    \b
    Example:
      stockade ps demo
    """
    processes = routes.list_processes(name).send()
    if as_json:
        click.echo(json.dumps(processes))
        return
    cells = [(row["id"], state(row), local_time(row["started_at"]), command_line(row["argv"])) for row in processes]
    sessions = (row for row in routes.list_sessions(name).send() if row["running"])
    cells += [(row["id"], "open", local_time(row["started_at"]), f"({row['kind']} session)") for row in sessions]
    if cells:
        click.echo("\n".join(table([("ID", "STATE", "STARTED", "COMMAND"), *cells])))
    else:
        click.echo(f"No background processes. `stockade exec {name} -d -- COMMAND` starts one.")


def state(row: answers.Background) -> str:
    if row["running"] or not (result := row["result"]):
        return "running"
    return f"exit {result['exit_code']}" if result["outcome"] == "exited" else result["outcome"]
