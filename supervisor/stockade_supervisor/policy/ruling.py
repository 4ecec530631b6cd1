"""What the gateway answers: a verdict, with the rule that gave it and the reason."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    """Whether a command runs, waits for approval or is refused."""

    allow = "allow"
    approve = "approve"
    block = "block"

    @property
    def strictness(self) -> int:
        return _STRICTNESS[self]


_STRICTNESS = {Verdict.allow: 0, Verdict.approve: 1, Verdict.block: 2}


@dataclass(frozen=True, slots=True)
class Ruling:
    """A verdict, the id of the rule that gave it, and the reason to show to the caller."""

    verdict: Verdict
    rule: str
    reason: str
    waivable: bool = False
    """Whether `policy: unattended` would lift this ruling, and leave none that stops the command."""
    waived: tuple["Ruling", ...] = ()
    """What `policy: unattended` has lifted, one for each rule."""
