"""`stockade forward`: lets programs on this machine reach a sandbox's ports."""

import json
import re

import click

from stockade.errors import InvalidInput
from stockade_cli.views.text import plain


@click.command("forward")
@click.argument("name")
@click.argument("ports", nargs=-1, required=True, metavar="LOCAL:PORT...")
@click.option("--json", "as_json", is_flag=True, help="Print a line with `local`, `port` and `url` for each.")
def command(name: str, ports: tuple[str, ...], as_json: bool) -> None:
    """Reach a sandbox's port from this machine's loopback, until Ctrl-C.

    The sandbox needs no network and no published port. A LOCAL of 0 picks a free one, and PORT alone means PORT:PORT.

    \b
    Example:
      stockade forward demo 8000:8000
    """
    import asyncio

    from stockade.client.forwarding import forward

    def announce(local: int, port: int) -> None:
        url = f"http://127.0.0.1:{local}"
        facts = {"local": local, "port": port, "url": url}
        click.echo(json.dumps(facts) if as_json else f"{url} leads to port {port} of {name}.")

    pairs = [_pair(written) for written in ports]
    asyncio.run(forward(name, pairs, announce, lambda text: click.echo(f"stockade: {plain(text)}", err=True)))


def _pair(written: str) -> tuple[int, int]:
    if found := re.fullmatch(r"(?:(?:127\.0\.0\.1:|localhost:)?([0-9]{1,5}):)?([0-9]{1,5})", written):
        local, port = int(found[1] or found[2]), int(found[2])
        if local < 1 << 16 and 0 < port < 1 << 16:
            return local, port
    raise InvalidInput(f"{written!r:.60} is not LOCAL:PORT. Write it like 8000:8000. Ports are TCP, on loopback only.")
