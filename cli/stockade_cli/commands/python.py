"""`stockade python`: one cell in a Python session."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from stockade.client.sessions import cell_from
from stockade.errors import InvalidInput
from stockade.results import Cell, Result
from stockade_cli.command_flags import in_session
from stockade_cli.tty import sessions
from stockade_cli.tty.streaming import write_all


@click.command("python")
@click.argument("name")
@click.argument("text", metavar="CODE")
@click.option(
    "--images",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, writable=True, path_type=Path),
    help="Save its plots in this folder, like ./plots.",
)
@in_session
def command(name: str, text: str, images: Path | None, **flags: Any) -> int:
    """Run Python code in a session that keeps its variables, and print its last value.

    The session is opened on first use. A CODE of - is read from stdin. Exits with 1 if the code raises.

    \b
    Examples:
      stockade python demo 'x = 6 * 7'
      stockade python demo x
    """
    as_json = flags["as_json"]

    def finished(result: Result, sent: Mapping[str, Any]) -> Cell:
        cell = cell_from(result, sent)
        if not as_json:
            write_all(1, b"" if cell.text is None else f"{cell.text}\n".encode())
            write_all(2, cell.error.traceback.encode() if cell.error else b"")
        if images:
            for image in cell.images:
                click.echo(f"stockade: saved {_save(image, images)}", err=True)
        elif cell.images and not as_json:
            click.echo(f"stockade: plots left out: {len(cell.images)}. --images DIR saves them.", err=True)
        return cell

    return sessions.run("python", name, text, flags, finished)


def _save(image: bytes, folder: Path) -> Path:
    """Under the first number that is free."""
    file = next(each for number in itertools.count(1) if not (each := folder / f"plot-{number}.png").exists())
    try:
        with file.open("xb") as out:
            out.write(image)
    except OSError as error:
        raise InvalidInput(f"Cannot write {file}: {error.strerror}. Name another folder with --images.") from error
    return file
