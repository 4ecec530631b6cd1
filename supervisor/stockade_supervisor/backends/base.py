"""The seam: all that the supervisor asks of a place where commands or sandboxes run.

Any call may raise EngineUnavailable if that place does not answer, and another StockadeError, with a remedy, if it
refuses. Whoever calls a method that changes a sandbox holds that sandbox's lock.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from stockade.client.wire import Frame
from stockade.errors import Conflict
from stockade.outcomes import Isolation
from stockade.plan import Claim, Image
from stockade.plan.run import Workplace
from stockade.spec.run import ExecSpec, RunSpec
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.decisions import DecisionSource
from stockade_supervisor.backends.ending import Ending
from stockade_supervisor.backends.process import Channel, Process
from stockade_supervisor.backends.progress import Progress
from stockade_supervisor.backends.report import Report
from stockade_supervisor.backends.status import Layout, SavedVolume, Space, Status, Usage
from stockade_supervisor.records.record import Placement, Record

Notify = Callable[[str], None]
Upload = Callable[[], AsyncIterator[bytes]]


class Lost(Conflict):
    """Data or keys are gone. That needs a person, so no repair is tried again."""


@dataclass
class Run:
    """One cleared command, on its way to a runner."""

    spec: RunSpec
    place: Workplace
    channel: Channel
    progress: Progress
    image: Image | None = None
    """Set by a `check_ready` that has looked it up."""
    lost: tuple[str, ...] = ()
    """Set by a fallback's `check_ready`: what it gives where it can, and cannot give this run."""

    def warn(self, warning: str) -> None:
        """Tell the caller now and in the result, once."""
        if warning not in self.progress.warnings:
            self.progress.warnings.append(warning)
            self.channel.notice(warning)


class Runner(Protocol):
    """A way to run one command in a place that is never used again."""

    isolation: Isolation
    warning: str
    """What the caller of a run that falls back to it is told."""

    def lacks(self, spec: RunSpec) -> str | None:
        """Why it cannot give what `spec` asks for, with the remedy, as far as that is known without waiting."""

    async def check_ready(self, run: Run) -> None:
        """Raise EngineUnavailable if it cannot work now. Only that lets a run fall back: nothing has begun yet."""

    def start(self, run: Run) -> AbstractAsyncContextManager[Process]:
        """Start the command, unless it is cancelled. On leaving, nothing of it runs on."""

    async def reap(self, command_id: str) -> None:
        """End whatever a killed supervisor has left of this command."""


class Gate(DecisionSource, Protocol):
    """How one sandbox's gate is steered and heard. It need not run: it finds all this when it starts."""

    def open(self) -> None:
        """Make what it needs in order to start, and have its decisions journalled. It may be called again."""

    def identity(self) -> int:
        """Changes when what the gate reads is swapped for a copy, which a running gate would not see."""

    async def set_deadline(self, deadline: float) -> None:
        """Return only when the gate is sure to see it. At that time it ends the agent, with or without a supervisor."""

    def latest_deadline(self, known: float) -> float:
        """The gate's own deadline if that is later than `known`, and otherwise `known`."""

    async def revoke(self) -> None:
        """End the gate and the agent, and let neither start again. This works while the backend's API hangs."""

    async def configure(self, spec: SandboxSpec, extra_ca: str | None, *, wait: bool) -> None:
        """Hand it these rules and the vault's keys. With `wait`, raise Unavailable unless it puts them in force."""

    def mark_used(self) -> None:
        """Count this moment as activity, for later supervisors too."""

    def last_activity(self) -> float:
        """The time of the last `mark_used` or traffic, or 0."""


class Backend(Protocol):
    """A place for long-lived sandboxes. It stores its placements in their records, also in mid-repair."""

    name: str
    isolation: Isolation
    address: str
    """Tells this place from another of its kind."""

    @property
    def problem(self) -> str | None:
        """A sentence, unless it answered when it was last asked."""

    async def preflight(self, name: str, spec: SandboxSpec, homes: tuple[str, ...]) -> None:
        """Raise if it could not hold this sandbox as promised. `homes` are the caller's. Changes nothing."""

    def choose_ports(self, name: str, spec: SandboxSpec) -> SandboxSpec:
        """The spec with a free port for each 0, or with the one that the sandbox has already. Changes nothing."""

    async def check_room(self) -> None:
        """Raise NoCapacity if it has too little disk for a sandbox."""

    def reserve(self, name: str, owner: str, *, networked: bool) -> AbstractAsyncContextManager[Placement]:
        """Hold a name against other homes until `remove`, or until the block raises. Conflict if it is taken."""

    async def create(self, record: Record) -> None:
        """Make the data volume and the networks of an admitted sandbox that nobody else declares."""

    async def make_way(self, record: Record) -> None:
        """Before a start by hand: raise if its ports are taken, and remove what was made while it was set aside."""

    async def converge(self, record: Record, seen: Status | None = None, *, new_ttl: bool = False) -> Record:
        """Make the gate and the agent run as planned, and return the record as it then is. Raises Lost.

        With `new_ttl`, call `Records.begin_ttl` just before the agent starts. A repair passes what it has seen and
        recorded, so that later drift is not mended unrecorded.
        """

    async def observe(self, record: Record) -> Status:
        """Look at an admitted sandbox. Changes nothing."""

    async def is_running(self, record: Record) -> bool:
        """Whether the agent runs. Cheaper than `observe`."""

    def is_gone(self, record: Record) -> bool:
        """Whether the agent that was last seen running is known to have ended. It asks no API."""

    async def terminate(self, record: Record) -> None:
        """Send the agent TERM. A frozen one is thawed for that."""

    async def halt(self, record: Record, grace: float = 0) -> float | None:
        """End every process, `grace` seconds after TERM, and revoke the gate even if the API does not answer.

        Returns when the agent ended, if there is one. Files are kept.
        """

    async def remove(self, record: Record) -> None:
        """Remove all of it but its data, and journal its gate's last decisions. It may be called again."""

    async def has_data(self, name: str) -> bool:
        """Whether a data volume of this name exists, with or without a sandbox."""

    async def purge(self, name: str) -> bool:
        """Delete the data of a removed sandbox, and return whether there was any."""

    def gate(self, record: Record) -> Gate:
        """The sandbox's gate. Asking for it changes nothing."""

    def layout(self, record: Record) -> Layout:
        """The inside of an admitted sandbox."""

    def names(self, record: Record) -> dict[str, str | None]:
        """For `ls`: what its `container`, `gate`, `timer`, `network`, `outer_network` and `volume` are called."""

    async def exec(self, record: Record, spec: ExecSpec, channel: Channel, progress: Progress) -> Ending:
        """Run a command beside the agent, under `supervise`. Raises Conflict if the agent does not run."""

    async def exec_on_data(self, name: str, argv: Sequence[str], channel: Channel, *, writes: bool) -> Ending:
        """Run a command that sees only the `kept` folders, whether the agent runs or not. It takes the lock itself.

        Of a sandbox that is down, it can read /data.
        """

    async def reap(self, record: Record, command_id: str, spared: int = 0) -> None:
        """End every process that bears this exec's mark. The one whose PID is `spared` gets SIGUSR2 instead."""

    def logs(
        self, record: Record, *, gate: bool = False, follow: bool = False, tail: int | None = None
    ) -> AsyncIterator[tuple[Frame, bytes]]:
        """What the agent, or its gate, has printed. Raises Conflict if it does not exist yet."""

    async def verify(self, record: Record) -> Report:
        """Prove a running sandbox's isolation. It takes no lock, so it holds up neither an expiry nor a repair."""

    async def changes(self, changed: Callable[[str], object], missed: Callable[[], object]) -> None:
        """For ever, call `changed` with the names that need a look, and `missed` when any of them may."""

    def clear_strays(self) -> None:
        """Soon, look for what bears this home's mark and belongs to no record."""

    async def find_unknown(self, name: str | None = None) -> None:
        """Set aside the sandbox of this name, or each one, that has run here and has no record."""

    async def origins(self, *, search: bool) -> list[Path]:
        """The homes in which the recorded sandboxes were made. With `search`, those of unrecorded ones too."""

    def relocated(self, record: Record) -> Record:
        """The record, made good for a home that may have moved since it was stored."""


class Leases(Protocol):
    """What a backend adds so that Pulumi can declare its sandboxes. `declared` names what Pulumi has made."""

    def claim(self, record: Record) -> Claim:
        """What Pulumi makes its plan from."""

    def stand_ins(self, record: Record) -> list[str]:
        """The parts that a repair has replaced, of which Pulumi does not know."""

    async def prepare(self, record: Record, disk: int | None, spec: SandboxSpec | None, image: Image | None) -> None:
        """Before Pulumi creates a volume with this quota, or an agent from this image."""

    def holds(self, record: Record, declared: tuple[str, ...]) -> bool:
        """Whether these are what was last admitted."""

    def placed(self, record: Record, declared: tuple[str, ...]) -> Record:
        """The record with these as its parts. Nothing is stored."""

    async def check(self, record: Record, passed: Mapping[str, str], *, unless_like: Record | None = None) -> None:
        """Raise Refused if its parts depart from its plan. That is skipped if `unless_like` has the same plan."""

    async def vacate(self, record: Record) -> None:
        """Remove the stand-ins of a halted sandbox, so that Pulumi can replace or delete its own."""

    async def drop_old_files(self, old: Record, record: Record) -> bool:
        """Remove an earlier image's folders. Returns whether the new agent lacks files that the old could write."""

    async def settle(self, old: Record, record: Record) -> list[str]:
        """After a lease: let go of what only the update needed, and return warnings for whoever deploys."""


@dataclass(frozen=True)
class Recipe:
    """All that an image is built from, but for its context's files."""

    dockerfile: str
    path: str | None
    """The Dockerfile's place in the context. None if COPY is not meant to see it."""
    title: str
    context: str
    """A digest of the context's files."""
    args: Mapping[str, str]
    target: str


class Images(Protocol):
    """A backend's images. A reference of None means Stockade's own agent."""

    async def resolve(self, reference: str | None) -> tuple[Image, Image]:
        """The gate's image and the agent's, built or pulled if need be. Raises NotFound."""

    async def describe(self, reference: str | None, *, prepare: bool) -> dict[str, object]:
        """The answer of /v1/images. Nothing is built or pulled without `prepare`."""

    async def build(self, recipe: Recipe, upload: Upload, notify: Notify) -> str:
        """The reference of the recipe's image. `upload` is called, for the context, only if it must be built."""

    async def discard(self, name: str | None = None, reference: str | None = None) -> None:
        """Remove built images that are no longer wanted, now also that of this purged sandbox. Never raises."""


class Meter(Protocol):
    """What a backend's sandboxes use, sampled in the background so that no reader waits."""

    disks: dict[str, Space]
    """The file systems of the `home` and of the `volumes`, where they can be read."""

    def of(self, record: Record) -> Usage:
        """The latest figures."""

    async def sample(self) -> None:
        """Read them now."""

    def loops(self) -> dict[str, Callable[[], Awaitable[None]]]:
        """By name, what keeps them fresh."""


class Backups(Protocol):
    """What a backend adds so that its volumes can be saved and restored, as tar archives."""

    async def listing(self) -> list[SavedVolume]:
        """All that are kept on disk, also of sandboxes that are down."""

    def reading(self, volume: SavedVolume) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        """Its archive. The sandbox runs on meanwhile. Raises NotFound."""

    async def exists(self, volume: SavedVolume) -> bool:
        """Whether restoring it would overwrite anything."""

    async def fill(self, volume: SavedVolume, archive: AsyncIterator[bytes]) -> None:
        """Make a volume that is not there. One that cannot be filled whole is removed again."""
