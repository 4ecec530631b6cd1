"""`stockade exec`: one command in a running sandbox."""

import functools
from typing import Any

import click

from stockade.client import routes
from stockade.client.command_requests import command_request
from stockade_cli.command_flags import FLAGS_FIRST, executed, given
from stockade_cli.tty.streaming import detached, relay


class _Named(click.Command):
    """Flags may stand on either side of NAME, and end at the command's first word."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words = self.make_parser(ctx).parse_args(list(args))[0].get("argv")
        if not (isinstance(words, tuple) and words):
            return super().parse_args(ctx, args)
        at = len(args) - len(words)
        rest = super().parse_args(ctx, args[:at] + args[at + 1 :])
        ctx.params["name"] = args[at]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["NAME", *super().collect_usage_pieces(ctx)]


@click.command("exec", cls=_Named, context_settings=FLAGS_FIRST)
@click.option("-t", "--tty", is_flag=True, help="Give the command a terminal.")
@click.option("-d", "--detach", is_flag=True, help="Start it in the background, and print its id.")
@click.option("--cwd", metavar="DIR", help="The folder to start in. Default: the agent's.")
@click.option("-u", "--user", metavar="NAME|UID", help="Whom to run it as, like nobody. Needs the root profile.")
@click.option("--timeout", metavar="TIME", help="When to end the command, like 5m. Default: never.")
@executed
def command(name: str, as_json: bool, detach: bool, **flags: Any) -> int:
    """Run a command in a sandbox, beside its agent.

    Exits as `stockade run` does. With -d, `ps`, `logs`, `write` and `kill` reach the process afterwards.

    \b
    Examples:
      stockade exec demo --timeout 1m -- python3 job.py
      stockade exec demo -it -- bash
      stockade exec demo -d -- python3 -m http.server
    """
    if detach:
        return detached(name, command_request(**given(flags)) | {"stdin": True}, as_json=as_json)
    return relay(functools.partial(routes.execute, name), command_request(**given(flags)), as_json=as_json)
