"""What `verify` answers."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Check:
    """One property of a sandbox. One that could not run is not `ok`."""

    name: str
    ok: bool
    detail: str
    ran: bool = True

    @classmethod
    def of(cls, name: str, faults: Iterable[str], sound: str) -> Self:
        """It holds if there is no fault. `sound` says what was seen then."""
        found = list(faults)
        return cls(name, not found, "; ".join(found) or sound)

    @classmethod
    def not_run(cls, name: str, why: str) -> Self:
        return cls(name, False, f"could not run: {why}", ran=False)


@dataclass(frozen=True)
class Report:
    """All checks of one sandbox, and weak points of its host."""

    checks: list[Check]
    warnings: list[str]

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, **asdict(self)}
