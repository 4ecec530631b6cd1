"""Runs one command for a Python caller, or asks what the policy makes of it."""

from collections.abc import Mapping
from typing import Literal, Unpack

from stockade.client import commands
from stockade.client.transport import Transport, finish
from stockade.options import Argv, RunOptions, Variables
from stockade.results import Result, Verdict


def run(argv: Argv, **options: Unpack[RunOptions]) -> Result:
    """Run one command in a fresh container, and return how it ended. Every flag of `stockade run` is a keyword.

    A command that fails, is blocked or times out is a result, and so is a failure of Stockade. Raises InvalidInput
    for a caller's mistake, and Refused for a request that the operator forbids. Ctrl-C, or an exception in a listener,
    ends the command and is raised again.
    """
    return finish(commands.run(Transport(), argv, options))


def check(
    argv: Argv,
    *,
    context: Mapping[str, str] | None = None,
    env: Variables | None = None,
    stdin: bool = False,
    policy: Literal["standard", "unattended"] | None = None,
) -> Verdict:
    """Return the policy's verdict on a command, and run nothing. `stdin` says whether it would be given input.

    Raises InvalidInput for a caller's mistake, Refused for a `policy` that the operator forbids, and Unavailable
    without a supervisor.
    """
    return finish(commands.check(Transport(), argv, context=context, env=env, stdin=stdin, policy=policy))
