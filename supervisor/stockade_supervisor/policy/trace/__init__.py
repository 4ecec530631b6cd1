"""Follows a command, without running it, to every program that it may start."""

from . import feeders, launcher_table, shells
from .findings import Command, Findings
from .walker import trace

# Programs that are followed to the commands that they start.
FOLLOWED = shells.NAMES | feeders.NAMES | {key[0] for key in launcher_table.LAUNCHERS} | {"git", "git-push", "python3"}

__all__ = ["FOLLOWED", "Command", "Findings", "trace"]
