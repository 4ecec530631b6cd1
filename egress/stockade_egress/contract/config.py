"""The settings that the supervisor hands to a gate. They name secrets and never hold one."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from stockade_egress.contract.hosts import Target


@dataclass(frozen=True)
class PrivateRule:
    """Allows one name and port, and lets that name resolve into one range."""

    host: str
    port: int
    cidr: str


@dataclass(frozen=True)
class Route:
    """Served at /NAME/ on the credential port. `header` is a template: "Authorization: Bearer {secret}"."""

    name: str
    upstream: str
    header: str
    secret: str
    methods: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()


@dataclass(frozen=True)
class Relay:
    """A published port: what reaches the gate's outer address at `listen_port` goes to the agent's `agent_port`."""

    listen_port: int
    agent_port: int


@dataclass(frozen=True)
class GateConfig:
    """All of one gate's settings. Its status file shows `revision` once they are in force.

    The gate serves `agent_address` at `inner_address`, and `host_address` at `outer_address`.
    """

    revision: str
    inner_address: str
    outer_address: str
    agent_address: str
    host_address: str
    allow: tuple[Target, ...] = ()
    private: tuple[PrivateRule, ...] = ()
    routes: tuple[Route, ...] = ()
    relays: tuple[Relay, ...] = ()
    own_subnets: tuple[str, ...] = ()
    upstream_proxy: str | None = None
    upstream_proxy_secret: str | None = None
    extra_ca: str | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Raise ValueError for any other shape. An unknown key may be a restriction, so it is not skipped."""
        try:
            fields = json.loads(text, object_hook=_with_tuples)
            parts = {
                "allow": tuple(Target(*pair) for pair in fields.get("allow", ())),
                "private": tuple(PrivateRule(**rule) for rule in fields.get("private", ())),
                "routes": tuple(Route(**route) for route in fields.get("routes", ())),
                "relays": tuple(Relay(**relay) for relay in fields.get("relays", ())),
            }
            return cls(**fields | parts)
        except (TypeError, AttributeError) as error:
            raise ValueError(f"not a gate's settings: {error}") from error


def _with_tuples(fields: dict[str, object]) -> dict[str, object]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}
