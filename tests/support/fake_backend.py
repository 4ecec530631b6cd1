"""A backend in memory. The contract suite holds it to what the real ones do, and tests of the rules can steer it.

Its programs are `sleep SECONDS`, `echo WORD`, `exit CODE [AFTER_SECONDS]`, and `deaf`, which ignores TERM.
"""

import asyncio
import contextlib
import dataclasses
import math

from stockade.client.wire import Frame
from stockade.errors import Conflict, EngineUnavailable
from stockade.plan import Image
from stockade_supervisor.backends.base import Lost
from stockade_supervisor.backends.decisions import ProxyStatus
from stockade_supervisor.backends.ending import exited
from stockade_supervisor.backends.process import supervise
from stockade_supervisor.backends.status import AGENT_STATE, Drift, Exit, Kind, Layout, Snapshot, Status

IMAGE = Image("id", "fake/agent")


class Place:
    """One sandbox: its `Gate`, and the agent that this ends."""

    def __init__(self, clock, changed):
        self._clock, self._changed = clock, changed
        self.deadline = self.started_at = self.exit = self.revision = None
        self.used = self.latency = 0.0
        self.frozen = False
        self.argv, self.drifts, self.terms = (), [], []
        self._timers = {}

    @property
    def running(self):
        return self.started_at is not None and self.exit is None

    def start(self, argv):
        self.argv, self.started_at, self.exit = argv, self._clock(), None
        seconds, code = _fate(argv)
        self._end_at("program", self._clock() + seconds, code, by_itself=True)
        self._end_at("gate", self.deadline or 0, 137, by_itself=False)

    def end(self, code, *, by_itself=True):
        if self.running:
            self.exit = Exit(code, self.started_at, self._clock(), by_itself=by_itself)
            self._changed()

    def damage(self, drift):
        self.drifts.append(drift)
        self._changed()

    async def set_deadline(self, deadline):
        await asyncio.sleep(self.latency)
        self.deadline = deadline
        self._end_at("gate", deadline, 137, by_itself=False)

    def latest_deadline(self, known):
        return max(known, self.deadline or 0)

    async def revoke(self):
        self.deadline = None
        self.end(137, by_itself=False)

    async def configure(self, spec, extra_ca, *, wait):
        self.revision = repr((spec.egress, extra_ca))

    def status(self):
        return ProxyStatus(revision=self.revision)

    def open(self):
        pass

    def identity(self):
        return 1

    def mark_used(self):
        self.used = self._clock()

    def last_activity(self):
        return self.used

    def _end_at(self, who, when, code, by_itself):
        if timer := self._timers.pop(who, None):
            timer.cancel()
        if when <= self._clock():
            self.end(code, by_itself=by_itself)
        elif when < math.inf:
            later = asyncio.get_running_loop().call_later
            self._timers[who] = later(when - self._clock(), lambda: self.end(code, by_itself=by_itself))


def _fate(argv):
    """After how many seconds a program ends, and with what code."""
    match argv:
        case ["sleep", seconds]:
            return float(seconds), 0
        case ["echo", _]:
            return 0, 0
        case ["exit", code, *after]:
            return sum(map(float, after)), int(code)
    return math.inf, 0


def _words(argv):
    return argv[2].split() if argv[:2] == ("sh", "-c") else list(argv)


class _Process:
    span = None

    def __init__(self, argv):
        self._argv, self._killed = argv, asyncio.Event()

    async def pump(self, channel):
        if self._argv[0] == "echo":
            await channel.output(Frame.STDOUT, f"{self._argv[1]}\n".encode())
        seconds, code = _fate(self._argv)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._killed.wait(), seconds)
        return exited(code)

    async def kill(self):
        self._killed.set()


class FakeBackend:
    """Also its own `Images`, `Leases`, `Freezer` and `Snapshots`, as far as the rules use them."""

    name = address = isolation = "fake"

    def __init__(self, records, clock):
        self._records, self._clock = records, clock
        self.places, self.data, self._held, self._listeners = {}, set(), set(), []
        self.snapshots = {}
        self.problem = None
        """While set, its API does not answer."""
        self.refusal = None
        """While set, `converge` raises it."""
        self.start_seconds = self.halt_seconds = 0
        self.stray_searches, self.looks = [], []

    def gate(self, record):
        name = record.name
        return self.places.setdefault(name, Place(self._clock, lambda: [each(name) for each in self._listeners]))

    @contextlib.asynccontextmanager
    async def reserve(self, name, owner, *, networked):
        if name in self._held:
            raise Conflict(f"The name {name} is taken.")
        self._held.add(name)
        try:
            yield {"claim": {}, "declared": []}
        except BaseException:
            self._held.remove(name)
            raise

    async def create(self, record):
        self.data.add(record.name)

    async def converge(self, record, seen=None, *, new_ttl=False):
        self._ask()
        place = self.gate(record)
        if record.name not in self.data:
            raise Lost(f"The data volume of {record.name} is gone.")
        if self.refusal:
            raise self.refusal
        place.drifts.clear()
        await place.configure(record.spec, record.terms.extra_ca, wait=True)
        await asyncio.sleep(self.start_seconds)
        record = self._records.begin_ttl(record.name) if new_ttl else record
        await place.set_deadline(record.deadline)
        if not place.running:
            place.start(_words(record.spec.command or ()))
        place.frozen = record.paused
        return self._records.insist(record.name, seed=None) if record.seed else record

    async def observe(self, record):
        self._ask()
        self.looks.append((self._clock(), record.name))
        place = self.gate(record)
        drifts = [] if record.name in self.data else [Drift(Kind.LOST_VOLUME, "volume", record.name, "missing")]
        if record.state == "running":
            drifts += place.drifts + [Drift(Kind.STOPPED, AGENT_STATE, "running", "exited")] * (not place.running)
        gate_runs = place.deadline is not None and place.deadline > self._clock()
        return Status(place.running or gate_runs, place.running, place.exit, tuple(drifts))

    async def is_running(self, record):
        self._ask()
        return self.gate(record).running

    def is_gone(self, record):
        return not self.gate(record).running

    async def terminate(self, record):
        self._ask()
        place = self.gate(record)
        place.terms.append(self._clock())
        place.frozen = False
        if place.argv != ["deaf"]:
            place.end(143)

    async def halt(self, record, grace=0):
        place = self.gate(record)
        try:
            if grace and place.running:
                await self.terminate(record)
                await asyncio.sleep(grace * place.running)
        finally:
            await place.revoke()
        await asyncio.sleep(self.halt_seconds)
        self._ask()
        return place.exit and place.exit.finished_at

    async def remove(self, record):
        await self.halt(record)
        del self.places[record.name]
        self._held.discard(record.name)

    async def has_data(self, name):
        return name in self.data

    async def purge(self, name):
        had = name in self.data
        self.data.discard(name)
        return had

    async def exec(self, record, spec, channel, progress):
        if not self.gate(record).running:
            raise Conflict(f"The agent of {record.name} is not running.")
        return await supervise(_Process(_words(spec.argv)), channel, spec.timeout, stdin=False)

    async def logs(self, record, *, gate=False, follow=False, tail=None):
        if (argv := self.gate(record).argv)[:1] == ["echo"] and not gate:
            yield Frame.STDOUT, f"{argv[1]}\n".encode()

    async def changes(self, changed, missed):
        self._listeners.append(changed)
        await asyncio.Event().wait()

    def clear_strays(self):
        self.stray_searches.append(self._clock())

    def layout(self, record):
        return Layout(only_waits=not record.spec.command, own_image=True)

    def names(self, record):
        return dict.fromkeys(("container", "gate", "timer", "network", "outer_network", "volume"), record.name)

    def relocated(self, record):
        return record

    def choose_ports(self, name, spec):
        return spec

    async def freeze(self, record):
        self._ask()
        self.gate(record).frozen = True

    async def thaw(self, record):
        self.gate(record).frozen = False

    async def listing(self):
        return list(self.snapshots.values())

    @contextlib.asynccontextmanager
    async def lend(self, record):
        facts = {"sandbox": record.name, "created_at": self._clock(), "profile": record.spec.profile}
        yield Snapshot(**facts, image=IMAGE, reference="id", workspace=None, folders={"/data": record.name})

    async def keep(self, lent, name):
        await asyncio.sleep(1)
        return self.snapshots.setdefault(name, lent.model_copy(update={"name": name}))

    async def resolve(self, reference):
        return IMAGE, IMAGE

    def holds(self, record, declared):
        return record.placement["declared"] == list(declared)

    def placed(self, record, declared):
        self.data.add(record.name)
        return dataclasses.replace(record, placement={**record.placement, "declared": list(declared)})

    async def _nothing_to_do(self, *_, **__):
        return []

    preflight = check_room = make_way = find_unknown = _nothing_to_do
    discard = check = vacate = drop_old_files = settle = _nothing_to_do

    def _ask(self):
        if self.problem:
            raise EngineUnavailable(self.problem)
