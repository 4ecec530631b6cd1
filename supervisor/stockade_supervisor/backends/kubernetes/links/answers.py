"""What a pod's steward answers."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from stockade_supervisor.backends.decisions import ProxyStatus
from stockade_supervisor.backends.spool import LAST_TIME

Time = Annotated[float, Field(ge=0, lt=LAST_TIME)]
Count = Annotated[int, Field(ge=0, lt=1 << 53)]
SEGMENT = r"^([0-9]{20}\.jsonl)?$"


class AgentExit(BaseModel):
    """How its program ended. It was not `by_itself` if the gate had given the order."""

    code: Annotated[int, Field(ge=0, le=255)]
    at: Time
    out_of_memory: bool
    by_itself: bool
    first_died: bool
    """The container's first process went unasked, and all others with it."""


class PodState(BaseModel):
    """The default is that of a pod which has not been heard yet."""

    deadline: Time = 0
    began_at: Time | None = None
    exit: AgentExit | None = None
    ended: bool = False
    """Every process of the agent is gone, and the gate is about to go."""
    proxy: ProxyStatus = ProxyStatus()
    activity: Time = 0


class Stated(BaseModel):
    """An answer with the state in it."""

    state: PodState


class Hello(Stated):
    """`protected` says that the agent cannot trace its first process. `time` is by the node's clock."""

    version: int
    protected: bool
    time: Time


class News(Stated):
    """Its bytes belong at this place in the spool."""

    stamp: str
    segment: Annotated[str, Field(pattern=SEGMENT)]
    offset: Annotated[int, Field(ge=0, lt=1 << 24)]


class StreamEnding(BaseModel):
    """Without a trailer, the shim did not live to report."""

    at: Time
    lost: bool
    trailer: list[str] = []


class Pulled(BaseModel):
    """Its bytes are those of the pieces, each of which is a stream's number, an offset and a size."""

    pieces: list[tuple[Literal[1, 2], Count, Count]]
    began: bool
    ending: StreamEnding | None = None


class Written(BaseModel):
    """Input is not `taken` once the other side has closed it."""

    taken: bool


class Dialled(BaseModel):
    """Whether anything listens there."""

    connected: bool


class Files(BaseModel):
    """Texts by path. One that cannot be read is empty."""

    files: dict[str, str]


class Room(BaseModel):
    """Of the volume, in bytes."""

    size: Count
    free: Count


class PidLimit(BaseModel):
    """None if the pod has none."""

    limit: Count | None
