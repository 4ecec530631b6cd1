"""`stockade down`: removes sandboxes, and says what became of their data."""

import json

import click

from stockade.client import sandboxes
from stockade.client.sandboxes import Removal
from stockade.client.transport import Transport, finish
from stockade.errors import StockadeError
from stockade.host.access import require_linux
from stockade.host.home import Home
from stockade_cli.views.progress import Progress


@click.command("down")
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@click.option("--purge", is_flag=True, help="Delete the data and a built image too. This also works after `down`.")
@click.option("--json", "as_json", is_flag=True, help="Print a list of `name`, `removed` and `purged`.")
def command(names: tuple[str, ...], purge: bool, as_json: bool) -> None:
    """Remove sandboxes.

    One that `up` made keeps its /data for the next `up` of the same name. One that the SDK made is deleted with its
    data, as at its expiry: copy out first what you need. A workspace goes in either case, so `apply` it first.

    \b
    Examples:
      stockade down demo
      stockade down demo web --purge
    """
    done, failures = [], []
    with Progress() as progress:
        # One bad name must not leave the others running.
        for name in dict.fromkeys(names):
            try:
                done.append(_down(name, progress, purge))
            except StockadeError as error:
                failures.append(error)
            except KeyboardInterrupt:
                failures.append(StockadeError(f"Interrupted. Run `stockade down {name}` again to finish."))
                break
    if as_json:
        click.echo(json.dumps([removal._asdict() for removal in done]))
    else:
        for removal in done:
            click.echo(_report(*removal, asked=purge))
    if failures:
        raise StockadeError("\n".join(dict.fromkeys(map(str, failures))))


def _down(name: str, progress: Progress, purge: bool) -> Removal:
    if Home().remote:
        return finish(sandboxes.down(Transport(), name, progress.notice, purge=purge))
    require_linux()
    from stockade_infra.stacks import lifecycle

    return lifecycle.down(name, progress, purge=purge)


def _report(name: str, removed: bool, purged: bool, *, asked: bool) -> str:
    if purged and not asked:
        return f"Removed {name} and its data: a sandbox that the SDK made keeps none, nor does a remote caller's."
    if purged:
        return f"Removed {name} and its data." if removed else f"Deleted the data of {name}."
    if removed:
        return f"Removed {name}. Its data is kept; `stockade down {name} --purge` deletes it."
    return f"Nothing of {name} was deployed."
