"""How a command ended, as its caller and the journal are told."""

import signal
from dataclasses import dataclass, replace
from typing import Self

from stockade.outcomes import EXIT_FAILURE, EXIT_TIMED_OUT, Outcome
from stockade.spec.units import format_duration

KILLED = 137
EXIT_CANCELLED = 130
MEMORY_WARNING = "A process was killed for passing the memory limit."


@dataclass(frozen=True)
class Ending:
    """The part of a result that a backend knows."""

    outcome: Outcome
    exit_code: int
    signal: str | None = None
    """Only when it is known that a signal ended it. An exit code of 128 plus a number does not show that."""
    reason: str | None = None
    warning: str | None = None
    approval_id: str | None = None

    def warned(self, warning: str | None) -> Self:
        return replace(self, warning=" ".join(filter(None, (self.warning, warning))) or None)


def failure(reason: str, warning: str | None = None) -> Ending:
    return Ending(Outcome.ERROR, EXIT_FAILURE, reason=reason, warning=warning)


def cancelled(reason: str, warning: str | None = None) -> Ending:
    return Ending(Outcome.ERROR, EXIT_CANCELLED, reason=reason, warning=warning)


def timed_out(timeout: float, warning: str | None = None) -> Ending:
    reason = f"The command was ended at its timeout of {format_duration(timeout)}."
    return Ending(Outcome.TIMED_OUT, EXIT_TIMED_OUT, "SIGKILL", reason, warning)


def exited(code: int, memory_kills: bool = False, *, signalled: bool = False) -> Ending:
    """The exit code alone proves nothing: the kernel must have counted a kill, too."""
    if memory_kills and code == KILLED:
        reason = "The command was killed for passing its memory limit. Use less, or raise the limit."
        return Ending(Outcome.OUT_OF_MEMORY, code, "SIGKILL", reason)
    warning = MEMORY_WARNING if memory_kills else None
    name = signal.Signals(code - 128).name if signalled and 0 < code - 128 <= signal.SIGSYS else None
    return Ending(Outcome.EXITED, code, name, warning=warning)


def returned(code: int, memory_kills: bool = False) -> Ending:
    """Of a child whose code is minus the signal that ended it, as Python reports that."""
    return exited(128 - code if code < 0 else code, memory_kills, signalled=code < 0)
