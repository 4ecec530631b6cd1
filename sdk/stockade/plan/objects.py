"""Docker objects as plain data, and the facts that a plan is made from."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

HOME_LABEL = "stockade.home"
SANDBOX_LABEL = "stockade.sandbox"
ROLE_LABEL = "stockade.role"


@dataclass(frozen=True)
class Contents:
    """What a look into an image's files has shown."""

    owner: str
    """The UID and GID of its USER, like 0:0."""
    home: str
    """The home that it gives an agent who is not root."""
    sizes: Mapping[str, int]
    """What the home, the working folder and each VOLUME hold, in bytes of memory. Counting stops at a bound."""
    has_shell: bool = True
    has_apt: bool = True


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
    user: str = ""
    contents: Contents | None = None
    """None until somebody has looked, and for the sandboxes that 0.1.0 admitted."""

    @property
    def variables(self) -> dict[str, str]:
        return dict(entry.partition("=")[::2] for entry in self.env)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        fields: dict[str, Any] = {k: v if isinstance(v, str) else tuple(v) for k, v in data.items() if k != "contents"}
        return cls(**fields, contents=Contents(**data["contents"]) if data.get("contents") else None)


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
    """A folder or file of the host, or a volume, inside a container."""

    source: str
    target: str
    read_only: bool = True
    kind: Literal["bind", "volume"] = "bind"
    made_with: Volume | None = None
    """For a volume without a source, which Docker makes and removes with its container."""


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
    read_only: bool = True
    shm: int | None = None
    """The size of /dev/shm, unless it is left to the engine."""
    hosts: Mapping[str, str] = field(default_factory=dict)
    """Addresses by name, which Docker adds to an /etc/hosts of its own."""
    open_stdin: bool = False
    init: bool = False
    keeps_logs: bool = True

    @property
    def network_mode(self) -> str:
        if self.network_namespace_of:
            return f"container:{self.network_namespace_of}"
        return next(iter(self.networks), "none")


@dataclass(frozen=True)
class Plan:
    """Every Docker object of one sandbox."""

    gate: Container
    agent: Container
    networks: tuple[Network, ...]
    """The inner and the outer network, or neither."""
    volume: Volume
    timer: Container | None = None
    """Keeps the deadline in the gate's place, where the agent must not see the gate's processes."""
    folders: Mapping[str, Volume] = field(default_factory=dict)
    """By path, the volumes that make folders of the image writable."""
    files: Mapping[str, str] = field(default_factory=dict)
    """By name, the texts that the agent's mounts expect in the claim's `identity` folder."""
    notices: tuple[str, ...] = ()
    """Where the image does not get what its author meant."""

    @property
    def containers(self) -> dict[str, Container]:
        """By role, in the order in which they start."""
        return {"gate": self.gate, **({"timer": self.timer} if self.timer else {}), "agent": self.agent}
