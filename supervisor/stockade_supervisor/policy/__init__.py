"""The policy gateway: decides whether a command runs, waits for approval or is blocked."""

from .gateway import Gateway
from .ruling import Ruling, Verdict

__all__ = ["Gateway", "Ruling", "Verdict"]
