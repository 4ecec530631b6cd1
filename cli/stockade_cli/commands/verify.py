"""`stockade verify`: proves the isolation of a live sandbox."""

import json

import click

from stockade.client import answers, routes
from stockade_cli.views.checklist import print_checklist, wrapped


@click.command("verify")
@click.argument("name")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_context
def command(context: click.Context, name: str, as_json: bool) -> None:
    """Prove that a running sandbox is isolated as declared.

    Compares its settings with the plan, reads its rights and limits from the kernel, and tries to reach
    canaries from its network. Exits 1 unless every check ran and holds.

    \b
    Example:
      stockade verify demo
    """
    report = routes.verify_sandbox(name).send()
    if as_json:
        click.echo(json.dumps(report))
    else:
        _show(name, report)
    context.exit(0 if report["ok"] else 1)


def _show(name: str, report: answers.Verification) -> None:
    checks = report["checks"]
    marks = ["ok" if check["ok"] else "FAIL" if check["ran"] else "????" for check in checks]
    print_checklist([(mark, check["name"], check["detail"]) for mark, check in zip(marks, checks, strict=True)])
    for warning in report["warnings"]:
        click.echo(f"\n{click.style('warn', fg='yellow')}  " + "\n      ".join(wrapped(warning, 6)))
    counts = {"failed": marks.count("FAIL"), "could not run": marks.count("????")}
    faults = " and ".join(f"{count} {what}" for what, count in counts.items() if count)
    holds = "hold for the root profile" if report.get("profile") == "root" else "hold"
    click.echo(f"\n{name} is NOT verified: {faults}." if faults else f"\n{name}: all {len(checks)} checks {holds}.")
