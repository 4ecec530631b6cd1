"""A record, read together with its place on a cluster."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from stockade.plan import Claim, Plan, plan
from stockade.plan.cluster import object_name
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.kubernetes.pods.rendering import LOOPBACK, Shape
from stockade_supervisor.records.record import Placement, Record
from stockade_supervisor.records.store import Records

NAME = "kubernetes"


@dataclass(frozen=True)
class Placed:
    """All but `record` is what that record's `placement` holds."""

    record: Record
    claim: Claim
    declared_ids: Sequence[str] = ()
    """What a stack has declared: a digest of all that needs a new pod."""
    pod_uid: str | None = None
    node: str | None = None
    pod_ended: bool = True
    """False from a pod's making until its agent is known to be gone."""
    pids: int | None = None
    """What its node lets a pod have."""
    remarks: Sequence[str] = ()
    """Of the pod's start, for the user."""

    @classmethod
    def of(cls, record: Record) -> Self:
        claim = Claim(record.name, record.owner, **record.placement["claim"])
        return cls(record, **{**record.placement, "claim": claim})

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def spec(self) -> SandboxSpec:
        return self.record.spec

    @property
    def folder(self) -> Path:
        return Path(self.claim.folder)

    @property
    def pod_name(self) -> str:
        """The same for each of its pods, so that the cluster never has two."""
        return object_name(self.claim.home_id, self.name, "agent")

    @property
    def volume_name(self) -> str:
        return object_name(self.claim.home_id, self.name, "data")

    @property
    def networked(self) -> bool:
        return self.claim.inner_subnet is not None

    def moved(self, **changes: Any) -> Record:
        """The record with these changes to its placement. Nothing is stored."""
        return dataclasses.replace(self.record, placement={**self.record.placement, **changes})

    def plan(self, passed: Mapping[str, str] | None = None) -> Plan:
        # All its folders lie on the one claim, so a quota keeps none of them in memory.
        spec = self.spec.model_copy(update={"limits": self.spec.limits.model_copy(update={"disk": None})})
        return plan(spec, self.claim, self.record.terms.gate_image, self.record.terms.agent_image, passed or {})

    def shape(self, node: str | None) -> Shape:
        made, resolvers = self.plan(), self.spec.egress.resolvers
        return Shape(self.pod_name, made.agent, made.files, self.volume_name, self.networked, resolvers, node)


def placement_of(home_id: str, folder: Path, *, networked: bool) -> Placement:
    """Of a sandbox that has no pod yet."""
    subnets = dict.fromkeys(("inner_subnet", "outer_subnet"), LOOPBACK.subnet if networked else None)
    return {"claim": {"home_id": home_id, "folder": str(folder), "secrets_folder": "", "quota_device": "", **subnets}}


def latest(records: Records, record: Record) -> Placed:
    """A caller's record may be from before the last start."""
    return Placed.of(records.get(record.name) or record)


def store(records: Records, name: str, **changes: Any) -> Placed:
    """Record a change to a placement at once, so that a crash in mid-start loses no pod."""
    return Placed.of(records.insist(name, placement=Placed.of(records.require(name)).moved(**changes).placement))


def read_record(row: Mapping[str, Any]) -> Record:
    """A `ReadRecord`."""
    return Placed.of(Record.from_json(row)).record
