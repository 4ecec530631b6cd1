"""One real run, which finds whatever the other checks do not know to look for."""

import itertools
from collections.abc import Callable
from typing import Any

import stockade
from stockade.errors import Refused, StockadeError
from stockade_supervisor.backends.findings import Finding, from_error

NAME = "run"
# The operator's rules may forbid any one of them.
_COMMANDS = (("true",), ("echo",), ("pwd",), ("ls",), ("python3", "-V"))
# What a caller gets by default, and then what else the operator may have left open.
_CHOICES: tuple[dict[str, Any], ...] = (
    {},
    {"policy": "unattended"},
    {"profile": "root"},
    {"profile": "root", "policy": "unattended"},
)


def not_tried(why: str, fix: str) -> Finding:
    return Finding(NAME, "warn", f"Not tried, {why}.", fix, tried=False)


def attempt(notify: Callable[[str], None]) -> Finding:
    refusals = []
    for choice in _CHOICES:
        try:
            return _with(choice, notify)
        except Refused as refusal:
            refusals.append(refusal)
        except StockadeError as error:
            return from_error(NAME, error)
    return from_error(NAME, refusals[0])


def _with(choice: dict[str, Any], notify: Callable[[str], None]) -> Finding:
    # Asking first leaves no approval pending, and no block in the journal.
    verdicts = ((argv, stockade.check(argv, policy=choice.get("policy"))) for argv in _COMMANDS)
    first = next(verdicts)
    argv = next((argv for argv, said in itertools.chain([first], verdicts) if said.verdict == "allow"), None)
    if argv is None:
        if problem := first[1].warning:
            return Finding(NAME, "fail", problem, "Correct policy.yaml.")
        return not_tried(f"since the rule {first[1].rule} stops even `true`", "Let policy.yaml allow `true`.")
    # Without limits of its own, it gets the defaults under the ceilings, as a caller's plain run does.
    result = stockade.run(argv, fallback="none", on_notice=notify, **choice)
    command = " ".join(argv)
    if not result.ok:
        why = result.reason or result.stderr.strip()[-300:] or f"exit code {result.exit_code}"
        fix = f"Mend that, and check with `stockade run --fallback none -- {command}`."
        return Finding(NAME, "fail", f"`{command}` did not work: {why}", fix)
    if choice:
        flags = " ".join(f"--{key} {value}" for key, value in choice.items())
        fix = "Give those flags, or add the defaults to `profiles` and `policies` in config.yaml."
        return Finding(NAME, "warn", f"Runs work only with {flags}.", fix)
    return Finding(NAME, "ok", f"`{command}` ran in a container")
