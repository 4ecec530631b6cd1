"""Runs one command in a session that lasts from one call of the command line to the next."""

from collections.abc import Callable, Mapping
from typing import Any

import click

from stockade.client import routes
from stockade.client.exchange import Exchange
from stockade.client.sessions import SessionCalls
from stockade.client.transport import Transport, finish
from stockade.loading.text_file import read_text
from stockade.results import Result
from stockade_cli.command_flags import given
from stockade_cli.tty.streaming import relay


def run(
    kind: str,
    sandbox: str,
    text: str,
    flags: dict[str, Any],
    finished: Callable[[Result, Mapping[str, Any]], Result] = lambda result, _: result,
) -> int:
    """Return the code to exit with. `finished` gets the result, and all that the supervisor has sent with it."""
    name, as_json, request = flags.pop("session") or kind, flags.pop("as_json"), given(flags)
    opening: dict[str, Any] = {key: request.pop(key) for key in ("env", "cwd", "user") if key in request}
    request["text"] = read_text("/dev/stdin") if text == "-" else text
    if finish(SessionCalls.open(Transport(), sandbox, kind, name, opening)).is_new:
        click.echo(f"stockade: opened the session {name}. `stockade kill {sandbox} {name}` closes it.", err=True)
    exchanges: list[Exchange[Any]] = []

    def route(request: routes.Body, _: routes.Stdin, whole: list[str]) -> Exchange[Any]:
        exchanges.append(routes.run_in_session(sandbox, name, request, whole))
        return exchanges[0]

    return relay(
        route, request, as_json=as_json, finished=lambda got: finished(got, getattr(exchanges[0], "result", {}))
    )
