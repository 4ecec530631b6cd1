"""`stockade cp`: copies files and folders into, out of and between sandboxes."""

import json
import os
from typing import TYPE_CHECKING

import click

from stockade.errors import InvalidInput, StockadeError
from stockade_cli.views.text import plain

if TYPE_CHECKING:
    from stockade.files import Copied


@click.command("cp")
@click.argument("source", metavar="SRC")
@click.argument("destination", metavar="DST")
@click.option("--max-size", metavar="SIZE", help="Give up on a copy out that passes this, like 2g.")
@click.option("--json", "as_json", is_flag=True, help="Print `files`, `size` and `skipped`.")
def command(source: str, destination: str, max_size: str | None, as_json: bool) -> None:
    """Copy files and folders into or out of a sandbox.

    Either side may be NAME:PATH. If DST is a folder or ends in /, the copy goes inside it. SRC/. copies a
    folder's contents. A sandbox that is stopped, expired or down still gives what is in its /data.

    \b
    Examples:
      stockade cp ./project demo:/data
      stockade cp demo:/data/report.pdf .
    """
    try:
        copied = _copy(source, destination, max_size)
    except OSError as error:
        raise StockadeError(f"{error.filename or source}: {error.strerror}.") from error
    if as_json:
        click.echo(json.dumps(copied._asdict()))
    for skipped in copied.skipped:
        click.echo(f"stockade: left out {plain(skipped)}", err=True)


def _copy(source: str, destination: str, max_size: str | None) -> "Copied":
    import tempfile

    from stockade.host.home import Home
    from stockade.sandbox import Sandbox

    (giver, source), (taker, destination) = _side(source), _side(destination)
    if taker and not giver:
        return Sandbox.connect(taker).copy_in(source, destination)
    if not giver:
        raise InvalidInput("Neither side is in a sandbox. Write one as NAME:PATH, like demo:/data/report.pdf.")
    if not taker:
        return Sandbox(giver, Home()).copy_out(source, destination, max_bytes=max_size)
    receiver = Sandbox.connect(taker)
    with tempfile.TemporaryDirectory(prefix="stockade-cp-") as folder:
        fetched = Sandbox(giver, Home()).copy_out(source, folder, max_bytes=max_size)
        name = os.path.basename(source.rstrip("/"))
        receiver.copy_in(os.path.join(folder, "." if name in ("", "..") else name), destination)
    return fetched


def _side(written: str) -> tuple[str | None, str]:
    """As in scp, a colon after a slash is part of a local name: ./a:b. So is that of a drive of Windows."""
    name, colon, path = written.partition(":")
    is_local = "/" in name or os.sep in name or os.path.splitdrive(written)[0]
    return (name, path or ".") if name and colon and not is_local else (None, written)
