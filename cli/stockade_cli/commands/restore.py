"""`stockade restore`: puts a backup into a home."""

import json
from pathlib import Path

import click

from stockade.errors import Conflict
from stockade.host.access import require_local
from stockade.host.home import Home
from stockade_cli.views.layout import local_time
from stockade_cli.views.text import plain


@click.command("restore")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--volumes", is_flag=True, help="Also make again the volumes that are gone. None is overwritten.")
@click.option("--json", "as_json", is_flag=True, help="Print what was restored, kept and left out.")
def command(file: Path, volumes: bool, as_json: bool) -> None:
    """Put a backup into STOCKADE_HOME. Stop the supervisor first.

    Sandboxes run on, and keep their data and their deadlines. The files that are replaced are kept in the home.

    \b
    Examples:
      stockade supervisor stop && stockade restore home.zip
      STOCKADE_HOME=/srv/new stockade restore home.zip --volumes
    """
    require_local()
    from stockade_supervisor.backup.restoring import restore

    home = Home()
    done = restore(home, file, with_volumes=volumes)
    if as_json:
        click.echo(json.dumps(vars(done)))
    else:
        lines = [
            f"Restored {home.path} from the backup of {local_time(done.made_at, '%Y-%m-%d %H:%M %Z')}.",
            done.replaced_in and f"The files that it replaced are in {done.replaced_in}.",
            done.kept_pulumi_state and "Pulumi's state was kept, as it is newer than the backup's.",
            *(f"Restored the volume {name}." for name in done.volumes_restored),
            *(f"Kept the volume {name} as it is." for name in done.volumes_kept),
            done.volumes_left_out
            and not volumes
            and "Its volumes were left out. --volumes restores those that are gone.",
            not done.read_only and "Run `stockade ls`. It names any sandbox that is set aside, and what to do.",
        ]
        click.echo("\n".join(plain(line) for line in lines if line))
    if done.read_only:
        click.echo(f"stockade: warning: {plain(done.read_only)}", err=True)
        if volumes:
            raise Conflict("No volume was restored, since a copy changes nothing.")
