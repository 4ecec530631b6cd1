"""A supervisor's rules inside the test's own process: on the fake backend, where no wait is real, or a real one."""

import asyncio
import contextlib
import functools
import selectors
import time
from types import SimpleNamespace

from stockade.config import Config, load_config
from stockade.spec import SandboxSpec
from stockade.spec.run import ExecSpec
from stockade_supervisor.actors import Actor
from stockade_supervisor.backends.progress import Progress
from stockade_supervisor.daemon.wiring import open_backend, open_stores, wire_rules
from stockade_supervisor.journal.queries import Filter, read_events
from stockade_supervisor.records.record import Record
from stockade_supervisor.sandboxes.admission import Request
from stockade_supervisor.tasks import cancel
from tests.support.boxes import OWNER, seconds
from tests.support.fake_backend import FakeBackend
from tests.support.site import unique

EPOCH = 1_800_000_000
ACTOR = Actor(0, 0, "tester")


class VirtualLoop(asyncio.SelectorEventLoop):
    """Whenever it would wait, its clock jumps to the end of that wait."""

    def __init__(self):
        self._now, selector = 0.0, selectors.DefaultSelector()
        selector.select = self._skip
        super().__init__(selector)

    def time(self):
        return self._now

    def run_in_executor(self, executor, func, *args):
        # The clock would run away from a thread.
        (done := self.create_future()).set_result(func(*args))
        return done

    def _skip(self, timeout):
        assert timeout is not None and self._now < 1e6, "nothing that the test waits for can still happen"
        self._now += timeout
        return []


def in_world(scenario):
    """For an async test that takes the fixture `world`, whose loop it then runs on."""

    @functools.wraps(scenario)
    def test(world, **others):
        world.runner.run(scenario(world, **others))

    return test


@contextlib.contextmanager
def opened(kind, home):
    """`kind` is `fake`, or else the home's backend. Nothing looks at the sandboxes until `supervise` is called."""
    with asyncio.Runner(loop_factory=VirtualLoop if kind == "fake" else None) as runner:
        world = World(runner, home)
        runner.run(world.open(kind))
        try:
            yield world
        finally:
            runner.run(world.close())


class World:
    def __init__(self, runner, home):
        self.runner, self.home = runner, home
        self._stack = contextlib.AsyncExitStack()

    async def open(self, kind):
        if kind == "fake":
            loop = asyncio.get_running_loop()
            self.clock = lambda: EPOCH + loop.time()
            self.stores = self._stack.enter_context(open_stores(self.home, Record.from_json, self.clock))
            self.backend = self.images = FakeBackend(self.stores.records, self.clock)
            self._more = (self.backend,) * 3
        else:
            self.clock = time.time
            opening = open_backend(self.home, load_config(self.home))
            self.stores, parts, _ = await self._stack.enter_async_context(opening)
            self.backend, self.images = parts.backend, parts.images
            self._more = parts.leases, parts.freezer, parts.snapshots
        self.records = self.stores.records
        self.configure()

    async def close(self):
        await self._stack.aclose()

    def configure(self, **config):
        config = Config(**{"memory_overcommit": 100, **config})
        self.rules = wire_rules(self.home, config, self.stores, self.backend, self.images, *self._more, self.clock)

    async def supervise(self):
        """Start what the daemon starts."""
        rules = self.rules
        await rules.resumer.resume()
        rules.reconciler.start()
        self._stack.callback(rules.reconciler.stop)
        await self.spawn(rules.sweeper.follow())
        await self.spawn(rules.sweeper.sweep())

    async def spawn(self, job):
        self._stack.push_async_callback(cancel, asyncio.create_task(job))
        # Its own tasks begin too.
        await asyncio.sleep(1e-9)

    async def on_demand(self, name=None, wait=0, **spec):
        request = Request(SandboxSpec(**spec), {}, {})
        return (await self.rules.on_demand.create(name, request, ACTOR, wait, lambda: False))[0]

    async def declare(self, name=None, parts=("first",), **spec):
        """As Pulumi does it, on the fake. Other `parts` stand for new containers."""
        name, request = name or unique(), Request(SandboxSpec(**spec), {}, {})
        await self.rules.claims.claim(name, OWNER)
        terms = request.terms(*await self.images.resolve(None))
        self.notices = await self.rules.deployments.lease(name, OWNER, request, terms, parts, ACTOR)
        return self.records.require(name)

    async def exec(self, record, *argv, through=None, **spec):
        """Its ending and its output. `through` takes the place of the backend's own `exec`."""
        printed = []

        async def output(_, data):
            printed.append(data)

        cancelled = asyncio.get_running_loop().create_future()
        channel = SimpleNamespace(actor=ACTOR, cancelled=cancelled, gone=False, output=output)
        ending = await (through or self.backend.exec)(record, ExecSpec(argv=argv, **spec), channel, Progress())
        return ending, b"".join(printed).decode()

    async def at(self, second):
        """On the fake: go on until just after so many seconds have passed since the beginning."""
        await asyncio.sleep(EPOCH + second - self.clock() + 0.001)

    async def until(self, check):
        async with asyncio.timeout(90):
            while not (value := await check()):
                await asyncio.sleep(0.05)
        return value

    def events(self, kind=None):
        """`at` is the time of each, in seconds since the beginning."""
        found = read_events(self.home.database, Filter(type=kind, limit=10_000))
        return [event | {"at": round(seconds(event["time"]) - EPOCH, 1)} for event in found]

    def story(self, kind=None):
        return [(event["at"], event["type"]) for event in self.events(kind)]
