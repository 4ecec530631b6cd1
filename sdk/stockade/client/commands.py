"""Runs a command for a Python caller, or asks what the policy makes of it. The blocking and asyncio APIs share this."""

import contextlib
import sys
from collections.abc import Mapping
from typing import Any

from stockade import errors
from stockade.client import routes
from stockade.client.collecting import Collector, failed
from stockade.client.command_requests import command_request, run_request
from stockade.client.inputs import stdin_pieces
from stockade.client.transport import Transport
from stockade.options import Argv
from stockade.outcomes import Isolation, isolates
from stockade.results import Result, Verdict


async def run(transport: Transport, argv: Argv, options: Mapping[str, Any]) -> Result:
    given = dict(options)
    if (mount := given.pop("mount", None)) is not None:
        if given.get("mounts") is not None:
            raise errors.InvalidInput("Give either mount or mounts, not both.")
        given["mounts"] = mount
    return await _follow(transport, None, argv, given)


async def execute(transport: Transport, sandbox: str, argv: Argv, options: Mapping[str, Any]) -> Result:
    try:
        return await _follow(transport, sandbox, argv, dict(options))
    except errors.NotFound as error:
        try:
            await routes.get_sandbox(sandbox).over(transport)
        except errors.StockadeError:
            return failed(error)
        # A listener has raised it, about something else.
        raise


async def check(transport: Transport, argv: Argv, **options: object) -> Verdict:
    answer = await routes.check(command_request(argv, **options)).over(transport)
    return Verdict(answer["verdict"], answer["rule"], answer["reason"], answer.get("warning"))


async def _follow(transport: Transport, sandbox: str | None, argv: Argv, options: dict[str, Any]) -> Result:
    """Send the options that describe the command, and act on those that concern this side."""
    collector, stdin = Collector.taken_from(options), stdin_pieces(options.pop("stdin", None))
    options["stdin"] = stdin is not None or None
    if sandbox:
        exchange = routes.execute(sandbox, command_request(argv, **options), stdin)
    else:
        exchange = routes.run(run_request(argv, **options), stdin)
    on_notice = collector.on_notice

    def notice(text: str) -> object:
        # Not a log record or a Python warning: either can be silenced from afar, or shown only once.
        if not isolates(exchange.facts.get("isolation", Isolation.DOCKER)) and sys.stderr:
            with contextlib.suppress(OSError, ValueError):
                print(f"stockade: {text}", file=sys.stderr, flush=True)
        return on_notice and on_notice(text)

    collector.on_notice = notice
    return await collector.collect(exchange, transport)
