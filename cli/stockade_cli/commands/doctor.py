"""`stockade doctor`: names each missing or weak part of the host, with its fix."""

import json

import click

from stockade.client.connection import forgo_age_warning
from stockade.host.access import require_linux
from stockade.host.home import Home
from stockade_cli.views.checklist import print_checklist
from stockade_cli.views.text import plain

_MARKS = {"ok": "ok", "warn": "warn", "fail": "FAIL"}


@click.command("doctor")
@click.option("--no-run", is_flag=True, help="Only look: try no run, and start and change nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_context
def command(context: click.Context, no_run: bool, as_json: bool) -> None:
    """Check this host, and say how to mend what is missing or weak.

    If nothing is in the way, it tries one run in a container. Like any run, that starts the supervisor, is
    journalled, and builds the agent's image the first time. Exits 1 only for what stops runs or sandboxes.
    With STOCKADE_URL it checks the connection and the token instead.

    \b
    Example:
      stockade doctor
    """
    if Home().remote:
        from stockade_cli.doctor.remote import examine
    else:
        require_linux()
        from stockade_cli.doctor.local import examine

    # One of the findings says it.
    forgo_age_warning()
    findings = examine(Home(), lambda text: click.echo(f"stockade: {plain(text)}", err=True), run=not no_run)
    tried = all(each.tried for each in findings)
    failed, weak = ([each.name for each in findings if each.status == status] for status in ("fail", "warn"))
    if as_json:
        checks = [vars(each) | {"ok": each.status != "fail"} for each in findings]
        click.echo(json.dumps({"ok": not failed, "ready": tried and not failed, "checks": checks}))
    else:
        print_checklist(
            [(_MARKS[f.status], f.name, f"{f.detail}\nFix: {f.fix}" if f.fix else f.detail) for f in findings]
        )
        verdict = "This host is ready." if tried else "No fault was found, but no run was tried."
        verdict += f" Warnings: {len(weak)}." if weak else ""
        click.echo(f"\nThis host is not ready. Mend: {', '.join(failed)}." if failed else f"\n{verdict}")
    context.exit(1 if failed else 0)
