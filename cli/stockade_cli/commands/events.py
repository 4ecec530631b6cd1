"""`stockade events`: reads and follows the journal."""

import collections
import json
import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

import click

from stockade.client import routes
from stockade.client.answers import Event
from stockade.errors import InvalidInput, Unavailable
from stockade.spec.units import parse_duration
from stockade_cli.views.events import line

PAGE = 2000
GLANCE = 50
_WAIT_SECONDS = 25
Query = dict[str, Any]


@click.command("events")
@click.option("--sandbox", metavar="NAME", help="Only those of this sandbox, which may be gone.")
@click.option("--type", "kind", metavar="TYPE", help="A type, like egress.denied, or a family, like egress.")
@click.option("--since", metavar="WHEN", help="A span, like 1h, or a time, like 2030-01-31T02:00.")
@click.option("-n", "--last", type=click.IntRange(min=0), metavar="N", help="Only the last N of the matches.")
@click.option("-f", "--follow", is_flag=True, help="Then wait for new ones.")
@click.option("--json", "as_json", is_flag=True, help="Print one object a line, with every detail.")
def command(
    sandbox: str | None, kind: str | None, since: str | None, last: int | None, follow: bool, as_json: bool
) -> None:
    """Show what happened, oldest first.

    With a filter or --json this prints every match; without, the last 50 events.

    \b
    Examples:
      stockade events --sandbox demo --since 1h
      stockade events --type egress.denied -f
    """
    filters = {"sandbox": sandbox, "type": kind and kind.rstrip(".*"), "since": None if since is None else _when(since)}
    query = {key: value for key, value in filters.items() if value is not None}
    after = max((event["id"] for event in _fetch({"limit": 1})), default=0)
    events: Iterable[Event]
    if last is not None:
        events = _last(query, last)
    elif query or as_json:
        events = _every(query)
    else:
        events = _last(query, GLANCE + 1)
        if len(events) > GLANCE:
            events = events[1:]
            click.echo(f"stockade: only the last {GLANCE} events; -n or --since shows more.", err=True)
    show = json.dumps if as_json else line
    newest = None
    for newest in events:
        click.echo(show(newest))
    if follow:
        for event in _new(query, max(after, newest["id"] if newest else 0)):
            click.echo(show(event))
    elif newest is None and not as_json:
        click.echo("No events match." if query else "No events.", err=True)


def _when(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp() if "-" in text[1:] else time.time() - parse_duration(text)
    except InvalidInput as error:
        problem = str(error)
    except (ValueError, OverflowError):
        problem = "Give a span, like 1h, or a time, like 2030-01-31T02:00."
    raise click.BadParameter(problem, param_hint="--since")


def _fetch(query: Query, *, start: bool = True) -> list[Event]:
    return routes.events(query).send(start=start)


def _every(query: Query) -> Iterator[Event]:
    page = _fetch(query | {"after": 0, "limit": PAGE})
    yield from page
    while len(page) == PAGE:
        page = _fetch(query | {"after": page[-1]["id"], "limit": PAGE})
        yield from page


def _last(query: Query, count: int) -> list[Event]:
    if count > PAGE:
        return list(collections.deque(_every(query), min(count, 1 << 62)))
    return _fetch(query | {"limit": count}) if count else []


def _new(query: Query, after: int) -> Iterator[Event]:
    """Outlasts the supervisor, and does not start one that somebody has stopped."""
    lost = False
    while True:
        try:
            page = _fetch(query | {"after": after, "limit": PAGE, "wait": 0 if lost else _WAIT_SECONDS}, start=False)
        except Unavailable:
            if not lost:
                click.echo("stockade: the supervisor is gone; waiting for the next one.", err=True)
            lost = True
            time.sleep(0.5)
            continue
        lost = False
        yield from page
        after = page[-1]["id"] if page else after
