"""Records a program that is started, and follows it to whatever it starts in turn."""

from __future__ import annotations

import re
from itertools import dropwhile
from typing import TYPE_CHECKING

from ..marks import DOWNLOAD, WORDS, derived_from, is_known, may_vanish, show
from ..paths import program_name
from ..shell.scope import CWD
from . import feeders, git, interpreters, launchers, shells
from .findings import Command
from .outputs import output
from .streams import Origin

if TYPE_CHECKING:
    from .walker import Walker

__all__ = ["execute", "output", "record"]

_SHELL_SCRIPT = re.compile(r"(?!#!)|#![^\n]{0,80}\b(?:ba|da)?sh\b")


def record(walker: Walker, argv: list[str], is_plumbing: bool = False) -> Command:
    command = Command(argv, program_name(argv[0]), walker.scope.texts(CWD), is_plumbing=is_plumbing)
    walker.budget.spend(1 + len(argv) * len(command.folders) // 4, characters=sum(map(len, argv)))
    walker.findings.commands.append(command)
    return command


def execute(walker: Walker, argv: list[str], host: Command | None = None) -> str:
    """Follow a program, as opposed to a function or builtin. Returns what it may print."""
    command = record(walker, argv)
    command.host = host
    name = command.program
    with walker.budget:
        if not is_known(name) or WORDS in argv[0]:
            walker.doubt(f"the name of the program in `{show(' '.join(argv[:8]))}`", argv[0])
        elif "/" in argv[0]:
            _follow_file(walker, command)
        if may_vanish(argv[0]) and (rest := list(dropwhile(may_vanish, argv))):
            # As in `$SUDO git push`.
            return derived_from(execute(walker, rest), *argv)
        if name in shells.NAMES:
            return shells.follow(walker, command)
        if name in launchers.NAMES and (text := launchers.follow(walker, command)) is not None:
            return text
        if name in feeders.NAMES:
            feeders.follow(walker, command)
        elif name == "git" or name.startswith("git-"):
            git.follow(walker, command)
        elif interpreters.NAME.fullmatch(name):
            interpreters.follow(walker, command)
    return output(walker, argv)


def _follow_file(walker: Walker, command: Command) -> None:
    """The program may be a file that this very command has written."""
    file = walker.streams.read(command.argv[0])
    if DOWNLOAD in file.text:
        walker.doubt(f"the file {show(command.argv[0])}", file.text)
    elif file.origin is not Origin.OUTSIDE and _SHELL_SCRIPT.match(file.text):
        shells.start(walker, "bash", [file], command.argv)
