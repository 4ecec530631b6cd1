"""`stockade doctor`: names each missing or weak part of the host, with its fix."""

import json

import click

from stockade.home import Home
from stockade_cli.checklist import print_checklist

_MARKS = {"ok": "ok", "warn": "warn", "fail": "FAIL"}


@click.command("doctor")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """Check this host, and say how to mend what is missing or weak.

    It changes nothing, and needs neither Docker nor a supervisor. Exits 1 only for what stops sandboxes
    from being deployed or used.

    \b
    Example:
      stockade doctor
    """
    from stockade_cli.doctor import examine

    findings = examine(Home())
    failed, weak = ([each.name for each in findings if each.status == status] for status in ("fail", "warn"))
    if as_json:
        checks = [vars(each) | {"ok": each.status != "fail"} for each in findings]
        click.echo(json.dumps({"ok": not failed, "checks": checks}))
    else:
        print_checklist(
            [(_MARKS[f.status], f.name, f"{f.detail}\nFix: {f.fix}" if f.fix else f.detail) for f in findings]
        )
        ready = f"This host is ready. Warnings: {len(weak)}." if weak else "This host is ready."
        click.echo(f"\nThis host is not ready. Mend: {', '.join(failed)}." if failed else f"\n{ready}")
    context.exit(1 if failed else 0)
