"""What the gateway answers: a verdict, with the rule that gave it and the reason."""

from dataclasses import dataclass
from enum import StrEnum


class Verdict(StrEnum):
    allow = "allow"
    approve = "approve"
    block = "block"

    @property
    def strictness(self) -> int:
        return _STRICTNESS[self]


_STRICTNESS = {Verdict.allow: 0, Verdict.approve: 1, Verdict.block: 2}


@dataclass(frozen=True, slots=True)
class Ruling:
    verdict: Verdict
    rule: str
    reason: str
