"""Judges a program that a glob names. It counts as a script run by its path, unless it may be one that matters."""

import posixpath
from dataclasses import replace

from ..paths import SYSTEM_FOLDERS, resolve
from ..placeholders import NAME, STAR, fits, is_arbitrary
from ..trace import FOLLOWED, Command
from . import destructive, publishing
from .catalogue import BuiltIn


def may_matter(command: Command, homes: frozenset[str]) -> bool:
    """Whether it may be a system's program, one that starts others, or one that a built-in rule would stop."""
    name = command.program
    folders = (posixpath.dirname(resolve(command.argv[0], folder)) for folder in command.folders)
    if any(fits(folder, system) for folder in folders if not is_arbitrary(folder) for system in SYSTEM_FOLDERS):
        return True
    # `tests/*` fits every name, and singles out none.
    is_any_file = not name.strip(NAME + STAR) and (STAR in name or len(command.argv) == 1)
    if not is_any_file and any(fits(name, program) for program in FOLLOWED):
        return True
    meant = (replace(command, program=each) for each in (*destructive.NAMES, *publishing.NAMES) if fits(name, each))
    rules = (destructive.check(each, homes) or publishing.check(each) for each in meant)
    return any(rule not in (None, BuiltIn.UNKNOWN_CODE) for rule in rules)
