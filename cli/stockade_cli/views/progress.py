"""Shows the steps of `up` and `down` on stderr: a spinner on a terminal, a line for each step elsewhere."""

import sys
from typing import TYPE_CHECKING, Self

import click

if TYPE_CHECKING:
    from rich.status import Status


class Progress:
    def __init__(self) -> None:
        self.notices: list[str] = []
        self._status: Status | None = None

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            from rich.console import Console

            self._status = Console(stderr=True).status("Starting")
            self._status.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._status:
            self._status.stop()

    def step(self, text: str) -> None:
        if self._status:
            self._status.update(text)
        else:
            click.echo(f"  {text}", err=True)

    def wait(self, text: str) -> None:
        """Work that changes nothing yet. A log does without it, so that a refusal stays one line."""
        if self._status:
            self._status.update(text)

    def notice(self, text: str) -> None:
        self.notices.append(text)
        print(f"stockade: {text}", file=sys.stderr)
