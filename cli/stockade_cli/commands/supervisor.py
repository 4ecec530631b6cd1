"""`stockade supervisor`: runs, stops and reports on the home's daemon."""

import contextlib
import json
import time

import click

from stockade.client import routes
from stockade.client.connection import NotRunning, forgo_age_warning
from stockade.errors import Unavailable
from stockade.host import access
from stockade.host.home import Home
from stockade_cli.views.text import plain

_STOP_SECONDS = 60


@click.group("supervisor")
def command() -> None:
    """Run, stop or ask the supervisor. Other commands start it on demand.

    \b
    Example:
      stockade supervisor status
    """


@command.command("run")
def run() -> None:
    """Serve in the foreground, with JSON logs on stderr, as the systemd unit does.

    \b
    Example:
      STOCKADE_HOME=/var/lib/stockade stockade supervisor run
    """
    access.require_owner(Home().path)

    from stockade_supervisor.daemon import main

    main.run(Home())


@command.command("stop")
def stop() -> None:
    """Stop it. Sandboxes run on and keep their deadlines; commands under way end.

    \b
    Example:
      stockade supervisor stop
    """
    forgo_age_warning()
    try:
        pid = routes.stop_supervisor().send(start=False)["pid"]
    except NotRunning:
        click.echo("No supervisor is running.")
        return
    _await_end(pid)
    click.echo("Stopped the supervisor.")
    if access.is_anothers(home := Home().path):
        click.echo(f"Unless systemd runs it, only {access.owner(home)} can start it again.")


def _await_end(pid: int) -> None:
    import psutil

    give_up = time.monotonic() + _STOP_SECONDS
    with contextlib.suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        # Its parent may never reap it, and its other threads hold the lock for a moment after the first has ended.
        while process.is_running() and (process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1):
            if time.monotonic() > give_up:
                raise Unavailable(f"The supervisor has not stopped. End it with `kill -9 {pid}`.")
            time.sleep(0.02)


@command.command("status")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def status(as_json: bool) -> None:
    """Say whether it runs, and where. Exits 1 if it does not.

    \b
    Example:
      stockade supervisor status --json
    """
    facts = routes.status().send(start=False)
    if as_json:
        click.echo(json.dumps(facts))
    for key, value in () if as_json else facts.items():
        if key != "problems":
            click.echo(f"{key:<16} {plain(value)}")
    for problem in facts["problems"]:
        click.echo(f"stockade: warning: {plain(problem, lines=True)}", err=True)
