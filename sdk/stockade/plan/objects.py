"""Docker objects as plain data, and the facts that a plan is made from."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

HOME_LABEL = "stockade.home"
SANDBOX_LABEL = "stockade.sandbox"
ROLE_LABEL = "stockade.role"


@dataclass(frozen=True)
class Image:
    """What a plan needs to know of an image."""

    id: str
    reference: str
    workdir: str = ""
    volumes: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    entrypoint: tuple[str, ...] = ()

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        fields: dict[str, Any] = {k: v if isinstance(v, str) else tuple(v) for k, v in data.items()}
        return cls(**fields)


@dataclass(frozen=True)
class Claim:
    """A name that the supervisor has reserved, with its subnets and its folders on the host."""

    name: str
    owner: str
    home_id: str
    folder: str
    """Holds `control`, `spool` and `identity`."""
    secrets_folder: str
    quota_device: str
    """A link to the loop device behind the data volume, when the spec sets `limits.disk`."""
    inner_subnet: str | None = None
    outer_subnet: str | None = None

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls(**data)

    def docker_name(self, role: str) -> str:
        return docker_name(self.home_id, self.name, role)

    def labels(self, role: str) -> dict[str, str]:
        return {HOME_LABEL: self.home_id, SANDBOX_LABEL: self.name, ROLE_LABEL: role}


def docker_name(home_id: str, sandbox: str, role: str) -> str:
    return f"stockade-{home_id}-{sandbox}-{role}"


@dataclass(frozen=True)
class Network:
    """A bridge network without IPv6. The gate and the agent have fixed addresses in it."""

    name: str
    subnet: str
    internal: bool
    options: Mapping[str, str]
    labels: Mapping[str, str]

    def _address(self, index: int) -> str:
        return str(ipaddress.ip_network(self.subnet)[index])

    @property
    def gateway(self) -> str:
        return self._address(1)

    @property
    def gate_address(self) -> str:
        return self._address(2)

    @property
    def agent_address(self) -> str:
        return self._address(3)


@dataclass(frozen=True)
class Volume:
    """A volume of the `local` driver."""

    name: str
    options: Mapping[str, str]
    labels: Mapping[str, str]


@dataclass(frozen=True)
class Mount:
    source: str
    target: str
    read_only: bool = True
    kind: Literal["bind", "volume"] = "bind"


@dataclass(frozen=True)
class Container:
    """What differs between containers. All of them also get the constants of `profile`."""

    name: str
    image: str
    user: str
    memory: int
    cpus: float
    pids: int
    labels: Mapping[str, str]
    hostname: str = "sandbox"
    entrypoint: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    workdir: str = "/"
    tmpfs: Mapping[str, str] = field(default_factory=dict)
    mounts: tuple[Mount, ...] = ()
    networks: Mapping[str, str] = field(default_factory=dict)
    """Addresses by network name. The first network is the container's network mode; none means no network."""
    ports: Mapping[int, int] = field(default_factory=dict)
    """Ports on the host's loopback, by the container's port."""
    dns: tuple[str, ...] = ()
    pid_namespace_of: str | None = None
    """The container whose PID namespace this one joins."""
    network_namespace_of: str | None = None
    runtime: str | None = None
    cap_add: tuple[str, ...] = ()
    """Only for the helper that hands a new volume to the agent."""
    init: bool = False
    keeps_logs: bool = True

    @property
    def network_mode(self) -> str:
        if self.network_namespace_of:
            return f"container:{self.network_namespace_of}"
        return next(iter(self.networks), "none")


@dataclass(frozen=True)
class Plan:
    gate: Container
    agent: Container
    networks: tuple[Network, ...]
    """The inner and the outer network, or neither."""
    volume: Volume
