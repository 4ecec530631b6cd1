"""A sandbox as `ls` reports it."""

from typing import Any

from stockade.outcomes import State
from stockade.plan import profile
from stockade_supervisor.journal.queries import iso
from stockade_supervisor.records.store import Record

_UNLEASED = "being deployed or removed"


def shown_state(record: Record) -> State:
    return State.STOPPED if record.state is State.RUNNING and not record.leased else record.state


def row(record: Record) -> dict[str, Any]:
    claim = record.claim
    spec = record.admitted.spec if record.admitted else None
    ports = spec.ports if spec else ()
    return {
        "name": record.name,
        "state": shown_state(record),
        "cause": record.cause if record.leased or record.state is State.SET_ASIDE else _UNLEASED,
        "profile": spec.profile if spec else None,
        "policy": spec.policy if spec else None,
        "owner": claim.owner,
        "expires_at": iso(record.deadline) if record.started_at else None,
        "ports": [f"{port.host}:{port.agent}" for port in ports],
        "urls": [f"http://{profile.PUBLISH_ADDRESS}:{port.host}" for port in ports],
        "labels": dict(spec.labels) if spec else {},
        "container": record.container_name("agent"),
        "gate": record.container_name("gate"),
        "timer": record.container_name("timer") if record.timer_id else None,
        "network": claim.docker_name("inner") if claim.inner_subnet else None,
        "outer_network": claim.docker_name("outer") if claim.outer_subnet else None,
        "volume": claim.docker_name("data"),
    }
