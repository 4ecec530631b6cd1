"""Checks the way to a remote supervisor. Its host is for its operator to check."""

from collections.abc import Callable

from stockade.client import routes
from stockade.errors import StockadeError
from stockade.host.home import Home
from stockade_cli.doctor import trial
from stockade_supervisor.backends.findings import Finding, from_error


def examine(home: Home, notify: Callable[[str], None], *, run: bool) -> list[Finding]:
    try:
        status = routes.status().send(home)
    except StockadeError as error:
        return [from_error("supervisor", error)]
    role = status.get("role")
    findings = [
        Finding("supervisor", "ok", f"Stockade {status['version']} at {status.get('api_url')}"),
        Finding("token", "ok", f"{status.get('token')}, with the role {role}, until {status.get('token_expires_at')}"),
        *(from_error("supervisor", problem, "warn") for problem in status["problems"]),
    ]
    if not run:
        return [*findings, trial.not_tried("as you asked", "Run `stockade doctor` without --no-run.")]
    if role not in ("agent", "admin"):
        return [*findings, trial.not_tried(f"since the role {role} runs nothing", "Use an agent's token.")]
    return [*findings, trial.attempt(notify)]
