"""What a backend reports of its sandboxes, in words that suit any backend."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field

from stockade.plan import Image, profile

AGENT_STATE = "agent.state"
"""The `field` of the drift of an agent that does not run."""


class Kind(StrEnum):
    """Of drift, as the journal and the metrics name it."""

    LIMITS = "limits"
    RESTART_POLICY = "restart_policy"
    SETTINGS = "settings"
    RENAMED = "renamed"
    EXTRA_NETWORK = "extra_network"
    MISSING_NETWORK = "missing_network"
    REMOVED_NETWORK = "removed_network"
    INTRUDER = "intruder"
    PAUSED = "paused"
    STOPPED = "stopped"
    REVIVED = "revived"
    REMOVED_GATE = "removed_gate"
    REMOVED_TIMER = "removed_timer"
    REMOVED_AGENT = "removed_agent"
    PROXY = "proxy"
    LOOK_ALIKE = "look_alike"
    ORPHAN = "orphan"
    LOST_VOLUME = "lost_volume"
    LOST_KEYS = "lost_keys"
    LOST_NODE = "lost_node"


class Drift(NamedTuple):
    """One way in which a sandbox departs from its plan."""

    kind: Kind
    field: str
    expected: Any
    found: Any


@dataclass(frozen=True)
class Exit:
    """How an agent ended."""

    code: int
    started_at: float
    finished_at: float
    out_of_memory: bool = False
    by_itself: bool = True
    """False if it went with its gate, or may have."""


@dataclass(frozen=True)
class Status:
    """One look at a sandbox."""

    alive: bool
    """Any part of it runs."""
    agent_alive: bool
    exit: Exit | None = None
    drifts: tuple[Drift, ...] = ()
    """From the plan. For one that is not meant to run, only the loss of its data counts."""
    evidence: object = None
    """The backend's own, for a `converge` that follows."""

    def drift(self, kind: Kind) -> Drift | None:
        return next((each for each in self.drifts if each.kind is kind), None)


@dataclass(frozen=True)
class Layout:
    """What an agent finds inside its sandbox."""

    home: str | None = None
    read_only: bool = True
    """Whether its image's files are."""
    kept: tuple[str, ...] = (profile.DATA,)
    """The folders that can be reached while it does not run."""
    only_waits: bool = False
    """Its program fails at once or never."""
    own_image: bool = False
    notices: tuple[str, ...] = ()
    """Where the image does not get what its author meant."""


@dataclass
class Usage:
    """What a sandbox uses. A figure that cannot be read is None."""

    cpu_seconds: float | None = None
    cores: float | None = None
    """In use between the last two samples."""
    memory_bytes: int | None = None
    pids: int | None = None
    disk_bytes: int | None = None
    disk_limit_bytes: int | None = None


class Space(NamedTuple):
    """Of a file system, in bytes."""

    size: int
    free: int


class SavedVolume(BaseModel, frozen=True):
    """A volume in a backup."""

    name: Annotated[str, Field(pattern=r"^stockade-[\w.-]+$")]
    sandbox: Annotated[str, Field(pattern=r"^[\w-]+$")]
    role: str
    quota: int | None = None
    """Its `limits.disk`, in bytes."""

    @property
    def member(self) -> str:
        return f"volumes/{self.name}.tar"


class Snapshot(BaseModel, frozen=True):
    """A sandbox's files at one moment."""

    name: str = ""
    sandbox: str
    created_at: float
    bytes: int = 0
    profile: str
    image: Image
    """What a sandbox that starts from it runs in. Under the root profile it holds the changes to the image."""
    reference: str
    """A name of that image which lasts as long as the snapshot."""
    workspace: str | None
    """The folder of the host that its /workspace is a copy of."""
    folders: dict[str, str]
    """By path in the sandbox, where the backend has that folder's files."""
    tenant: str | None = None
    """That of its sandbox."""


class KeptVolume(NamedTuple):
    """All the volumes of one sandbox."""

    sandbox: str
    name: str
    bytes: int | None
    created_at: float


class KeptImage(NamedTuple):
    """An image that Stockade has built."""

    name: str
    bytes: int
    created_at: float
