"""A sandbox as `ls` and the journal report it."""

from typing import Any

from stockade.outcomes import State
from stockade.plan import profile
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.grants import token_of
from stockade_supervisor.journal.masking import masked, secret_values
from stockade_supervisor.journal.queries import iso
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Note

_UNLEASED = "being deployed or removed"


def shown_spec(spec: SandboxSpec) -> dict[str, Any]:
    return dict(masked(spec.model_dump(mode="json"), secret_values(spec.env)))


def started(record: Record, actor: str) -> Note:
    return Note("sandbox.started", {"expires_at": iso(record.deadline), "profile": record.spec.profile}, actor)


def shown_state(record: Record) -> State:
    if record.running and record.paused:
        return State.PAUSED
    return State.STOPPED if record.state is State.RUNNING and not record.leased else record.state


def row(record: Record, backend: Backend) -> dict[str, Any]:
    spec = record.admitted.spec if record.admitted else None
    ports = spec.ports if spec else ()
    return {
        "name": record.name,
        "state": shown_state(record),
        "cause": record.cause if record.leased or record.state is State.SET_ASIDE else _UNLEASED,
        "profile": spec.profile if spec else None,
        "policy": spec.policy if spec else None,
        "owner": record.owner,
        "token": token_of(record.tenant),
        "expires_at": iso(record.deadline) if record.started_at else None,
        "ports": [f"{port.host}:{port.agent}" for port in ports],
        "urls": [f"http://{profile.PUBLISH_ADDRESS}:{port.host}" for port in ports],
        "workspace": spec.workspace if spec else None,
        "labels": dict(spec.labels) if spec else {},
        **backend.names(record),
    }
