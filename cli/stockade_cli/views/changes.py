"""What `diff` and `apply` have in common: their flags, and their account of a workspace's changes."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from stockade_cli.views.text import plain

if TYPE_CHECKING:
    from stockade.review.client import Review

F = TypeVar("F", bound=Callable[..., Any])

_MOST_NAMED = 20


def compared(function: F) -> F:
    function = click.option("--max-size", metavar="SIZE", help="The most new content, like 4g. Default: 1g.")(function)
    return click.option("--ignored", is_flag=True, help="Include what the host's .gitignore files name.")(function)


def fetch(name: str, max_size: str | None, ignored: bool) -> "Review":
    from stockade.client.transport import Transport, finish
    from stockade.review.client import Review

    review = finish(Review.fetch(Transport(), name, max_size, ignored))
    for skipped in review.skipped[:_MOST_NAMED]:
        click.echo(f"stockade: left out {plain(skipped)}", err=True)
    if len(review.skipped) > _MOST_NAMED:
        click.echo("stockade: left out more. `diff --json` lists them.", err=True)
    return review


def summary(review: "Review") -> dict[str, Any]:
    files = [{"path": change.path, "kind": change.kind} for change in review.changes]
    return {"id": review.id, "workspace": review.folder, "files": files, "skipped": review.skipped}
