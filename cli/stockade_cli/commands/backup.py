"""`stockade backup`: writes a home into one file."""

import json
from pathlib import Path

import click

from stockade.host.access import require_local
from stockade_cli.views.layout import size
from stockade_cli.views.text import plain


@click.command("backup")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--volumes", is_flag=True, help="Add the sandboxes' data, also of those that are down.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists, once the new backup is whole.")
@click.option("--json", "as_json", is_flag=True, help="Print `file`, `bytes`, `home_id`, `made_at` and `volumes`.")
def command(file: Path, volumes: bool, force: bool, as_json: bool) -> None:
    """Save the journal, the settings and Pulumi's state in a zip file.

    Sandboxes run on meanwhile. The file has their specs and Pulumi's passphrase, so keep it private. It has no keys.

    \b
    Examples:
      stockade backup home.zip
      stockade backup home.zip --volumes --force
    """
    require_local()
    from stockade_supervisor.backup.saving import save

    manifest = save(file, volumes=volumes, replace=force, tell=lambda text: click.echo(f"stockade: {text}", err=True))
    names, written = [volume.name for volume in manifest.volumes], file.stat().st_size
    if as_json:
        facts = {"file": str(file), "bytes": written, "home_id": manifest.home_id, "made_at": manifest.made_at}
        click.echo(json.dumps(facts | {"volumes": names}))
    elif volumes:
        sandboxes = ", ".join(dict.fromkeys(volume.sandbox for volume in manifest.volumes)) or "no sandbox"
        click.echo(f"Wrote {plain(file)} ({size(written)}), with the data of {sandboxes}.")
    else:
        click.echo(f"Wrote {plain(file)} ({size(written)}), without the sandboxes' data. --volumes adds it.")
