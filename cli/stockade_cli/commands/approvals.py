"""`stockade approvals`: the requests that wait for a person, each shown whole."""

import json
import shlex
from collections.abc import Iterator
from typing import Any

import click

from stockade.client import answers, routes

_COLUMNS = 80
_LABEL = 14
_HEADING = ("id", "argv", "sandbox", "rule", "reason", "asked_by", "asked_at", "expires_at", "count")
_ESCAPES = {"\\": "\\\\", "'": "\\'", "\n": "\\n", "\t": "\\t", "\r": "\\r"}


@click.command("approvals")
@click.option("--json", "as_json", is_flag=True, help="Print the requests as a JSON list.")
def command(as_json: bool) -> None:
    """List the commands that wait for approval.

    A line that ends in a backslash goes on in the next. Anything but printable ASCII is shown as an escape.

    \b
    Example:
      stockade approvals
    """
    waiting = routes.list_approvals().send()
    if as_json:
        click.echo(json.dumps(waiting))
    elif waiting:
        click.echo("\n\n".join("\n".join(describe(request)) for request in waiting))
        click.echo("\nDecide with `stockade approve ID` or `stockade deny ID`.")
    else:
        click.echo("No command is waiting for approval.")


def describe(request: answers.Approval) -> Iterator[str]:
    """Only Stockade's own words start left of the values, so a request cannot draw a field or another request."""
    yield request["id"]
    yield from _field("command", _shown(request["argv"]))
    yield from _field("in", f"the sandbox {request['sandbox']}" if request["sandbox"] else "a fresh container")
    for key, value in request.items():
        if key not in _HEADING:
            yield from _field(key, _shown(value))
    yield from _field("rule", request["rule"])
    yield from _field("reason", request["reason"])
    repeats = f" ({request['count']} times)" if request["count"] > 1 else ""
    yield from _field("asked", f"{request['asked_at']} by {request['asked_by']}{repeats}")
    yield from _field("expires", request["expires_at"])


def _shown(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{_shown(key)}={_shown(each)}" for key, each in value.items())
    if isinstance(value, list):
        return " ".join(map(_shown, value))
    return _quoted(value) if isinstance(value, str) else json.dumps(value)


def _quoted(word: str) -> str:
    """As bash would read it. A line break and the two characters that name one never look alike."""
    if word.isascii() and word.isprintable() and "'" not in word:
        return shlex.quote(word)
    return "$'" + "".join(_ESCAPES.get(char) or _ascii(char) for char in word) + "'"


def _ascii(text: str) -> str:
    """Other scripts hold letters that pass for Latin ones, and characters of no or double width."""
    return "".join(
        char if " " <= char <= "~" else f"\\u{ord(char):04x}" if char <= "\uffff" else f"\\U{ord(char):08x}"
        for char in text
    )


def _field(label: str, value: str) -> Iterator[str]:
    value, room, start = _ascii(value), _COLUMNS - _LABEL - 1, 0
    margin = f"  {label}".ljust(_LABEL)
    while len(value) - start > room:
        end = value.rfind(" ", start + room // 2, start + room) + 1 or start + room
        yield f"{margin}{value[start:end]}\\"
        margin, start = " " * _LABEL, end
    yield margin + value[start:]
