"""A record, read together with its place on Docker: its claim and its containers."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from stockade.plan import Claim, Plan, plan, profile
from stockade.plan.sandbox import has_timer
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.records.record import Placement, Record, Terms
from stockade_supervisor.records.store import Records

NAME = "docker"
ROLES = ("gate", "timer", "agent")
_NOTHING_YET: Placement = {
    "declared_ids": (),
    **{f"{role}_id": None for role in ROLES},
    "stand_ins": {},
    "remade_networks": {},
}


@dataclass(frozen=True)
class Placed:
    """All but `record` is what that record's `placement` holds."""

    record: Record
    claim: Claim
    declared_ids: Sequence[str]
    """Of the containers that Pulumi has made."""
    gate_id: str | None
    agent_id: str | None
    timer_id: str | None
    stand_ins: Mapping[str, str]
    """By role, the names of containers that a repair has put in the place of the planned ones."""
    remade_networks: Mapping[str, str]

    @classmethod
    def of(cls, record: Record) -> Self:
        claim = Claim(record.name, record.owner, **record.placement["claim"])
        return cls(record, **{**_NOTHING_YET, **record.placement, "claim": claim})

    def moved(self, **changes: Any) -> Record:
        """The record with these changes to its placement. Nothing is stored."""
        claim = placement_of(changes.pop("claim", self.claim))["claim"]
        return dataclasses.replace(self.record, placement={**self.record.placement, **changes, "claim": claim})

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def spec(self) -> SandboxSpec:
        return self.record.spec

    @property
    def terms(self) -> Terms:
        return self.record.terms

    @property
    def keeper(self) -> str:
        """The role of the container in whose PID namespace the agent lives, and so ends with."""
        return "timer" if has_timer(self.spec) else "gate"

    @property
    def container_ids(self) -> tuple[str, ...]:
        """The agent's comes first."""
        return tuple(filter(None, (self.agent_id, self.gate_id, self.timer_id)))

    @property
    def user(self) -> str:
        """The UID and GID that the agent starts with."""
        contents = self.terms.agent_image.contents
        if contents and profile.PROFILES[self.spec.profile].owns_image:
            return contents.owner
        return f"{profile.AGENT_UID}:{profile.AGENT_UID}"

    def stays_frozen(self, role: str) -> bool:
        """The gate of a paused sandbox runs on, and keeps the deadline."""
        return role == "agent" and self.record.paused

    def container_id(self, role: str) -> str | None:
        return {"gate": self.gate_id, "timer": self.timer_id, "agent": self.agent_id}[role]

    def container_name(self, role: str) -> str:
        return self.stand_ins.get(role) or self.claim.docker_name(role)

    def plan(self, passed: Mapping[str, str] | None = None) -> Plan:
        """With the names of any stand-ins, and with the keeper's id, which Docker stores for a joined namespace."""
        made = plan(self.spec, self.claim, self.terms.gate_image, self.terms.agent_image, passed or {})
        named: dict[str, Any] = {
            role: dataclasses.replace(each, name=self.container_name(role)) for role, each in made.containers.items()
        }
        joined = self.container_id(self.keeper) or self.container_name(self.keeper)
        named["agent"] = dataclasses.replace(named["agent"], pid_namespace_of=joined)
        return dataclasses.replace(made, **named)


def placement_of(claim: Claim) -> Placement:
    """Of a sandbox that has no containers yet."""
    own = {key: value for key, value in vars(claim).items() if key not in ("name", "owner")}
    return {**_NOTHING_YET, "claim": own}


def store(records: Records, name: str, **changes: Any) -> Placed:
    """Record a change to a placement at once, so that a crash in mid-repair loses no container."""
    return Placed.of(records.insist(name, placement=Placed.of(records.require(name)).moved(**changes).placement))


def read_record(row: Mapping[str, Any]) -> Record:
    """A `ReadRecord`."""
    return Placed.of(Record.from_json(row)).record
