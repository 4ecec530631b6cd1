"""What the supervisor knows of each sandbox, kept in memory and written through to the journal."""

import asyncio
import contextlib
import dataclasses
import time
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from stockade.errors import Conflict, NotFound
from stockade.outcomes import State
from stockade.plan import Claim, Image, Plan, plan, profile
from stockade.plan.sandbox import has_timer, working_folder
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.journal import Journal, JournalUnavailable
from stockade_supervisor.journal.database import RESTORE
from stockade_supervisor.journal.events import SUPERVISOR

ON_DEMAND = "sdk"
"""The owner of sandboxes that no Pulumi stack declares. They go, with their data, when they expire."""
ROLES = ("gate", "timer", "agent")

_KIND = "sandbox"
_MOST_OWED = 10_000


@dataclass(frozen=True)
class Terms:
    """What was admitted."""

    spec: SandboxSpec
    gate_image: Image
    agent_image: Image
    extra_ca: str | None = None

    def to_json(self) -> dict[str, Any]:
        images = {name: dataclasses.asdict(getattr(self, name)) for name in ("gate_image", "agent_image")}
        return {"spec": self.spec.model_dump(mode="json"), "extra_ca": self.extra_ca, **images}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        images = (Image.from_dict(data["gate_image"]), Image.from_dict(data["agent_image"]))
        return cls(SandboxSpec.parse(data["spec"]), *images, data["extra_ca"])


@dataclass(frozen=True)
class Record:
    claim: Claim
    old_volume: bool = False
    """The data volume was there before the claim."""
    admitted: Terms | None = None
    leased: bool = False
    """False while Pulumi is creating or replacing the containers. Nothing is mended then."""
    state: State = State.RUNNING
    cause: str | None = None
    """Why it is not running, or why its deadline was brought forward."""
    declared_ids: tuple[str, ...] = ()
    gate_id: str | None = None
    agent_id: str | None = None
    timer_id: str | None = None
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    """By role, the names of containers that a repair has put in the place of the planned ones."""
    remade_networks: Mapping[str, str] = field(default_factory=dict)
    started_at: float | None = None
    """When the present TTL began."""
    deadline: float = 0.0
    extended: float = 0.0
    warned: bool = False
    ending: bool = False
    """TERM has been sent. From here on the expiry wins over any extension."""
    restarts: int = 0
    restart_at: float | None = None
    changed_at: int = 0
    """In nanoseconds, and later with each change. It tells which of two records is the newer."""

    @property
    def name(self) -> str:
        return self.claim.name

    @property
    def on_demand(self) -> bool:
        return self.claim.owner == ON_DEMAND

    @property
    def terms(self) -> Terms:
        if self.admitted is None:
            raise Conflict(f"{self.name} is not deployed yet. Finish its `up`, or run `stockade down {self.name}`.")
        return self.admitted

    @property
    def spec(self) -> SandboxSpec:
        return self.terms.spec

    @property
    def running(self) -> bool:
        return self.leased and self.state is State.RUNNING

    @property
    def set_aside_account(self) -> str:
        """What has happened, and the ways out."""
        name = self.name
        back = f"`stockade start {name}` takes it back, and " if self.leased else ""
        return f"{name} is set aside. {self.cause} {back}`stockade down {name}` removes it and keeps its data."

    @property
    def keeper(self) -> str:
        """The role of the container in whose PID namespace the agent lives, and so ends with."""
        return "timer" if has_timer(self.spec) else "gate"

    @property
    def container_ids(self) -> tuple[str, ...]:
        """The agent's comes first."""
        return tuple(filter(None, (self.agent_id, self.gate_id, self.timer_id)))

    @property
    def owner(self) -> str:
        """The UID and GID that the agent starts with."""
        contents = self.terms.agent_image.contents
        if contents and profile.PROFILES[self.spec.profile].owns_image:
            return contents.owner
        return f"{profile.AGENT_UID}:{profile.AGENT_UID}"

    @property
    def workdir(self) -> str:
        """The plan's, without the cost of making a plan for each command."""
        return working_folder(self.terms.agent_image)

    def container_id(self, role: str) -> str | None:
        return {"gate": self.gate_id, "timer": self.timer_id, "agent": self.agent_id}[role]

    def container_name(self, role: str) -> str:
        return self.stand_ins.get(role) or self.claim.docker_name(role)

    def plan(self, passed: Mapping[str, str] | None = None) -> Plan:
        """With the names of any stand-ins, and with the keeper's id, which Docker stores for a joined namespace."""
        made = plan(self.spec, self.claim, self.terms.gate_image, self.terms.agent_image, passed or {})
        named: dict[str, Any] = {
            role: dataclasses.replace(each, name=self.container_name(role)) for role, each in made.containers.items()
        }
        joined = self.container_id(self.keeper) or self.container_name(self.keeper)
        named["agent"] = dataclasses.replace(named["agent"], pid_namespace_of=joined)
        return dataclasses.replace(made, **named)

    def to_json(self) -> dict[str, Any]:
        terms = self.admitted.to_json() if self.admitted else None
        return vars(self) | {"claim": dataclasses.asdict(self.claim), "admitted": terms}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        typed = {
            "claim": Claim.from_dict(data["claim"]),
            "admitted": Terms.from_json(data["admitted"]) if data["admitted"] else None,
            "state": State(data["state"]),
            "declared_ids": tuple(data["declared_ids"]),
        }
        return cls(**{**data, **typed})


class Note(NamedTuple):
    """An event that is recorded with a change to a record, or not at all."""

    type: str
    details: Mapping[str, Any] = {}
    actor: str = SUPERVISOR


class Records:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        try:
            self._records = {name: Record.from_json(body) for name, body in journal.documents(_KIND).items()}
        except (ValueError, LookupError, TypeError) as error:
            raise JournalUnavailable(f"The journal {journal.path} has a damaged record. {RESTORE}") from error
        self._unsaved: set[str] = set()
        self._owed: deque[tuple[float, str | None, Note]] = deque(maxlen=_MOST_OWED)
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self.on_change: list[Callable[[str], object]] = []

    def all(self) -> list[Record]:
        return sorted(self._records.values(), key=lambda record: record.name)

    def get(self, name: str) -> Record | None:
        return self._records.get(name)

    def require(self, name: str) -> Record:
        if record := self.get(name):
            return record
        raise NotFound(f"There is no sandbox named {name}. `stockade ls` lists them.")

    def lock(self, name: str) -> asyncio.Lock:
        """Held by whoever changes the record or its Docker objects."""
        return self._locks.setdefault(name, asyncio.Lock())

    def save(self, record: Record, *notes: Note) -> Record:
        """For a request, which changes nothing unless it is recorded."""
        self.flush()
        record = self._stamped(record)
        with self._journal.transaction():
            self._journal.put(_KIND, record.name, record.to_json())
            self.note(record.name, *notes)
        self._records[record.name] = record
        self._changed(record.name)
        return record

    def update(self, name: str, *notes: Note, **changes: Any) -> Record:
        return self.save(dataclasses.replace(self._records[name], **changes), *notes)

    def note(self, name: str, *notes: Note) -> None:
        for note in notes:
            self._journal.record(note.type, sandbox=name, actor=note.actor, **note.details)

    def insist(self, name: str, *notes: Note, **changes: Any) -> Record:
        """For deadlines and repairs, which a full disk must not hold up: the journal learns of them when it can."""
        return self.adopt(dataclasses.replace(self._records[name], **changes), *notes)

    def adopt(self, record: Record, *notes: Note) -> Record:
        """Like `insist`, for a whole record."""
        record = self._records[record.name] = self._stamped(record)
        self._unsaved.add(record.name)
        self.report(record.name, *notes)
        self._changed(record.name)
        return record

    def report(self, name: str | None, *notes: Note) -> None:
        """Like `note`, but events that cannot be written now wait for `flush`."""
        self._owed.extend((time.time(), name, note) for note in notes)
        with contextlib.suppress(JournalUnavailable):
            self.flush()

    def flush(self) -> None:
        """Write what the journal is owed."""
        if not (self._unsaved or self._owed):
            return
        with self._journal.transaction():
            for unsaved in self._unsaved:
                self._journal.put(_KIND, unsaved, self._records[unsaved].to_json())
            for when, name, note in self._owed:
                self._journal.record_at(note.type, when, name, note.actor, note.details)
        self._unsaved.clear()
        self._owed.clear()

    def delete(self, name: str, *notes: Note) -> None:
        self.flush()
        with self._journal.transaction():
            self._journal.delete(_KIND, name)
            self._journal.drop_counters(name)
            self.note(name, *notes)
        del self._records[name]
        self._changed(name)

    def _stamped(self, record: Record) -> Record:
        last = max(record.changed_at, self._records.get(record.name, record).changed_at)
        return dataclasses.replace(record, changed_at=max(time.time_ns(), last + 1))

    def _changed(self, name: str) -> None:
        for listener in self.on_change:
            listener(name)
