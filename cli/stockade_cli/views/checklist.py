"""Prints findings as a list that fits a terminal: a mark, a name and a wrapped detail."""

import shutil
import textwrap
from collections.abc import Sequence

import click

from stockade_cli.views.text import plain

_COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red", "????": "red"}
_WIDEST = 110


def print_checklist(rows: Sequence[tuple[str, str, str]]) -> None:
    """Each row is a mark of `_COLOURS`, a name and a detail, which may have several lines."""
    names = max(len(name) for _, name, _ in rows)
    margin = len("mark  ") + names + 2
    for mark, name, detail in rows:
        text = f"\n{'':{margin}}".join(wrapped(detail, margin))
        click.echo(f"{click.style(f'{mark:<4}', fg=_COLOURS[mark])}  {name:<{names}}  {text}")


def wrapped(text: str, margin: int) -> list[str]:
    """Paths and options stay whole, so that they can be copied."""
    width = max(min(shutil.get_terminal_size().columns, _WIDEST) - margin - 1, 20)
    lines = plain(text, lines=True).splitlines()
    return [
        part for line in lines for part in textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)
    ]
