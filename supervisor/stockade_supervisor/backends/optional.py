"""The rest of the seam: what only some backends can do. The rules of `base.py` hold here too."""

import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from stockade.client.wire import Frame
from stockade.spec.run import ExecSpec
from stockade_supervisor.backends.ending import Ending
from stockade_supervisor.backends.status import KeptImage, KeptVolume, Snapshot
from stockade_supervisor.records.record import Placement, Record, Terms


class Detached(Protocol):
    """One command that runs, and whose output is kept, with or without a supervisor."""

    id: str
    notes: Mapping[str, Any]
    """What the supervisor has asked it to remember, as JSON."""
    lost_output: bool
    """Whether a full disk has cost it some. Known once it has ended."""

    @property
    def size(self) -> int:
        """The disk space that its output takes."""

    def length(self, stream: Frame) -> int:
        """How much it has printed so far, what was dropped included."""

    def remember(self, **notes: Any) -> None:
        """Add to `notes`. On a full disk only this supervisor will know them."""

    async def ended(self) -> tuple[Ending | None, float]:
        """Wait for its end, and return that with its time. None if it went without a word, and may have left a tree."""

    def read(self, stream: Frame, offset: int) -> tuple[int, bytes]:
        """The next piece of output from `offset` on, and where it starts: later, if some was dropped."""

    async def write(self, pieces: AsyncIterator[bytes], *, close: bool) -> bool:
        """Pass these to its stdin, and with `close` end that. False if it takes no more."""

    def discard(self) -> None:
        """Delete all that is kept of one that has ended."""


class Detacher(Protocol):
    """What a backend adds for background processes."""

    async def detach(self, record: Record, spec: ExecSpec, command_id: str, notes: Mapping[str, Any]) -> Detached:
        """Return once it has begun, or else raise. `spec.max_output` is what it keeps of each stream."""

    def find(self, record: Record) -> list[Detached]:
        """Those that an earlier supervisor has started in this sandbox."""


class Freezer(Protocol):
    """What a backend adds for `pause`. Its `converge` leaves the agent frozen if the record says `paused`."""

    async def freeze(self, record: Record) -> None:
        """Halt every process of the agent where it is. Raises Conflict if it does not run."""

    async def thaw(self, record: Record) -> None:
        """Let them go on. It does nothing to an agent that is not frozen."""


class Forwarder(Protocol):
    """What a backend adds for `stockade forward`."""

    async def connect(self, record: Record, port: int) -> socket.socket:
        """A connection to that port of the agent's loopback. Raises Conflict if nothing listens there."""


class Snapshots(Protocol):
    """What a backend adds for snapshots, forks and workspaces. Its `converge` fills a sandbox from `record.seed`."""

    async def listing(self) -> list[Snapshot]:
        """All that are whole. The backend stores them itself, so they need no journal."""

    def lend(self, record: Record) -> AbstractAsyncContextManager[Snapshot]:
        """The sandbox's own files, held still, as a snapshot without a name that lasts for the block."""

    async def keep(self, lent: Snapshot, name: str) -> Snapshot:
        """Copy a lent one, which is then listed whole or not at all. Raises NoCapacity for a full disk."""

    async def remove(self, snapshot: Snapshot) -> None:
        """It is no longer listed, even if this is cut off."""

    async def clear_drafts(self) -> None:
        """Delete what a killed supervisor has left of snapshots that are not whole, and let its sandboxes go on."""

    def compare(self, record: Record, order: Mapping[str, Any]) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        """The bundle that `scanner` makes of its workspace, whether the agent runs or not. It takes the lock itself."""


class Spare(Protocol):
    """A sandbox that runs, and is nobody's yet: it has no record, no rule and no key."""

    name: str
    placement: Placement

    async def hand_over(self, record: Record) -> None:
        """Make it the sandbox of this stored record, with its rules and the vault's keys in force.

        From this call on it ends as any sandbox does, even if the call raises.
        """

    def close(self) -> None:
        """Discard it, without waiting, unless a record has it. It may be called again."""


class Spares(Protocol):
    """What a backend adds so that on-demand sandboxes start early."""

    def offered(self, terms: Terms) -> AbstractAsyncContextManager[Spare | None]:
        """A spare that was made as these terms would make it, if there is one. Unless handed over, it is discarded.

        A block that ends well earns the next caller of such terms a spare.
        """

    def runs_hold(self, memory: int) -> None:
        """Give way to runs, whose memory limits now add up to this."""


class Stock(Protocol):
    """What a backend adds so that people can see and free what it keeps."""

    async def volumes(self) -> list[KeptVolume]:
        """One for each sandbox that has data, whether it exists or is down."""

    async def images(self) -> list[KeptImage]:
        """Those that this home has made, and that no sandbox or snapshot needs."""

    async def remove_image(self, reference: str) -> bool:
        """Remove one of `images`. False if it is in use after all, and stays."""
