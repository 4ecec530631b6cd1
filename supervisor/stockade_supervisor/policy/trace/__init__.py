"""Follows a command, without running it, to every program that it may start."""

from collections.abc import Mapping, Sequence

from ..limits import TooComplex
from ..placeholders import STAR, UNKNOWN
from ..shell.scope import HOME, Scope
from . import feeders, launchers, programs, shells, simple
from .findings import Command, Findings
from .memory import ShellMemory
from .streams import Origin, Stream
from .walker import Walker

__all__ = ["FOLLOWED", "Command", "Findings", "ShellMemory", "trace"]

# Programs that are followed to the commands that they start.
FOLLOWED = shells.NAMES | feeders.NAMES | launchers.NAMES | {"git", "git-push", "python3"}
# No shell expands these in a plain argv, but whoever wrote ["rm", "-rf", "~"] meant the home.
_AS_MEANT = {"/*": f"/{STAR}"} | {
    home + ending: HOME + ending.replace("*", STAR) for home in ("~", "$HOME", "${HOME}") for ending in ("", "/", "/*")
}


class _Tracer(Walker):
    """A walker that knows builtins and programs. They call back into it for the code that they start."""

    run = simple.run
    execute = programs.execute


def trace(
    argv: Sequence[str], env: Mapping[str, str], stdin: bool, cwd: str, memory: ShellMemory | None = None
) -> Findings:
    """`stdin` says whether the caller feeds it input. At a limit, the findings are partial and name that limit."""
    walker = _Tracer(Scope(env, cwd), Stream(Origin.OUTSIDE, UNKNOWN if stdin else ""))
    try:
        if memory:
            memory.follow(walker, list(argv))
        else:
            walker.execute([_AS_MEANT.get(word, word) for word in argv])
    except TooComplex as limit:
        walker.findings.limit = str(limit)
    return walker.findings
