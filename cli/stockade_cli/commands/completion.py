"""`stockade completion`: prints the script that lets a shell complete commands and flags."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    \b
    Examples:
      eval "$(stockade completion bash)"    # in ~/.bashrc; zsh likewise
      stockade completion fish | source
    """
    click.echo(_SHELLS[shell](context.find_root().command, {}, "stockade", "_STOCKADE_COMPLETE").source())
