"""Runs one command for a Python caller, or asks what the policy makes of it."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, Unpack

from stockade.client.collecting import collect
from stockade.client.command_requests import command_request, run_request
from stockade.client.exchange import Exchange, ask
from stockade.errors import InvalidInput
from stockade.host.home import Home
from stockade.options import Argv, RunOptions, Variables
from stockade.outcomes import Isolation
from stockade.results import Result, Verdict

PIECE_BYTES = 1 << 20


def run(argv: Argv, **options: Unpack[RunOptions]) -> Result:
    """Run one command in a fresh container. Every flag of `stockade run` is a keyword.

    A command that fails, is blocked or times out is a result, and so is a failure of Stockade.
    A caller's mistake raises `InvalidInput`, and a request that the operator forbids raises `Refused`.
    """
    given: dict[str, Any] = dict(options)
    if (mount := given.pop("mount", None)) is not None:
        if given.get("mounts") is not None:
            raise InvalidInput("Give either mount or mounts, not both.")
        given["mounts"] = mount
    return follow("/v1/runs", functools.partial(run_request, argv), given, Home())


def check(
    argv: Argv,
    *,
    context: Mapping[str, str] | None = None,
    env: Variables | None = None,
    stdin: bool = False,
    policy: Literal["standard", "unattended"] | None = None,
) -> Verdict:
    """The policy's verdict. Nothing runs. `stdin` says whether the command would be given input."""
    answer = ask("/v1/check", command_request(argv, context=context, env=env, stdin=stdin, policy=policy), Home())
    return Verdict(answer["verdict"], answer["rule"], answer["reason"], answer.get("warning"))


def follow(path: str, build: Callable[..., dict[str, Any]], options: Mapping[str, Any], home: Home) -> Result:
    """Send the options that describe the command, and act on those that concern this side."""
    sent = dict(options)
    listeners = {name: sent.pop(name, None) for name in ("on_stdout", "on_stderr", "on_notice")}
    for name, listener in listeners.items():
        if not (listener is None or callable(listener)):
            raise InvalidInput(f"{name}: Expected a function.")
    keep_output, stdin = sent.pop("keep_output", True), _input(sent.pop("stdin", None))
    exchange = Exchange(path, build(**sent, stdin=stdin is not None or None), stdin, home=home)
    listeners["on_notice"] = functools.partial(_notice, exchange, listeners["on_notice"])
    return collect(exchange, keep_output=keep_output, **listeners)


def pieces(data: bytes | bytearray | memoryview) -> Iterator[bytes]:
    """So that large data is never copied whole."""
    view = memoryview(data).cast("B")
    return (bytes(view[start : start + PIECE_BYTES]) for start in range(0, len(view), PIECE_BYTES))


def as_bytes(data: str | bytes | bytearray | memoryview) -> bytes | bytearray | memoryview:
    try:
        return data.encode() if isinstance(data, str) else data
    except UnicodeEncodeError:
        raise InvalidInput("The text holds a lone surrogate, which UTF-8 cannot express. Pass bytes.") from None


def _notice(exchange: Exchange, listener: Callable[[str], object] | None, text: str) -> None:
    # Not a log record or a Python warning: either can be silenced from afar, or shown only once.
    if exchange.facts.get("isolation") == Isolation.NONE and sys.stderr:
        with contextlib.suppress(OSError, ValueError):
            print(f"stockade: {text}", file=sys.stderr, flush=True)
    if listener:
        listener(text)


def _input(stdin: Any) -> Iterable[bytes] | None:
    if stdin is True:
        return iter(functools.partial(os.read, 0, PIECE_BYTES), b"")
    if isinstance(stdin, str | bytes | bytearray | memoryview):
        return pieces(as_bytes(stdin)) if len(stdin) else None
    if stdin is None or stdin is False:
        return None
    if read := getattr(stdin, "read1", None) or getattr(stdin, "read", None):
        stdin = iter(lambda: read(PIECE_BYTES) or None, None)
    elif not isinstance(stdin, Iterable):
        raise InvalidInput("stdin: Expected bytes, text, an open file or an iterable of bytes.")
    return map(_piece, stdin)


def _piece(data: object) -> bytes:
    if not isinstance(data, str | bytes | bytearray | memoryview):
        raise InvalidInput(f"stdin: Expected pieces of bytes or text, not {type(data).__name__}.")
    return bytes(as_bytes(data))
