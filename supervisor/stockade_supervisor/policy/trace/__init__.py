"""Follows a command, without running it, to every program that it may start."""

from .findings import Command, Findings
from .walker import trace

__all__ = ["Command", "Findings", "trace"]
