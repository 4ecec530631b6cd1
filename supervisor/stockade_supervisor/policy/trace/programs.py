"""Records a program that is started, and follows it to whatever it starts in turn."""

import re
from itertools import dropwhile

from ..paths import names_a_file
from ..placeholders import DOWNLOAD, WORDS, derived_from, is_arbitrary, is_known, may_vanish, show
from . import feeders, git, interpreters, launchers, setup_code, shells
from .findings import Command
from .outputs import output
from .streams import Origin
from .walker import Walker

_SHELL_SCRIPT = re.compile(r"(?!#!)|#![^\n]{0,80}\b(?:ba|da)?sh\b")
_GLOB_STEPS = 100  # the rules try a glob against each program that they know


def execute(walker: Walker, argv: list[str], host: Command | None = None) -> str:
    """Returns what the program may print."""
    command = walker.record(argv)
    command.host = host
    name = command.program
    with walker.budget:
        if names_a_file(argv[0]) and not is_known(name):
            walker.budget.spend(_GLOB_STEPS * (1 + len(argv) * len(command.folders) // 8 + len(argv[0]) // 16))
            walker.findings.globbed.append(command)
        elif not is_known(name) or (WORDS in argv[0] and not names_a_file(argv[0])):
            walker.doubt(f"the name of the program in `{show(' '.join(argv[:8]))}`", argv[0])
        is_written = "/" in argv[0] and not is_arbitrary(name) and _follow_file(walker, command)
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
    return setup_code.SET_UP if setup_code.prints_set_up(argv) and not is_written else output(walker, argv)


def _follow_file(walker: Walker, command: Command) -> bool:
    """The program may be a file that this very command has written. Returns whether it is."""
    files = [walker.streams.read(command.argv[0]), *walker.streams.written_like(command.argv[0])]
    for file in files:
        if DOWNLOAD in file.text:
            walker.doubt(f"the file {show(command.argv[0])}", file.text)
        elif file.origin is not Origin.OUTSIDE and _SHELL_SCRIPT.match(file.text):
            shells.start(walker, "bash", [file], command.argv)
    return any(file.origin is not Origin.OUTSIDE for file in files)
