"""The policy gateway: decides whether a command runs, waits for approval or is blocked."""

from .gateway import Gateway
from .ruling import Ruling, Verdict
from .trace import ShellMemory

__all__ = ["Gateway", "Ruling", "ShellMemory", "Verdict"]
