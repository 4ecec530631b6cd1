"""The gate and networks of a run that may reach some hosts. They can be started before that run is known."""

import asyncio
import contextlib
import shutil
import time
from collections.abc import Callable
from typing import NamedTuple

from stockade.errors import StockadeError
from stockade.host.home import Home
from stockade.plan import Claim, Container, Image, Network, networks
from stockade.plan.sandbox import gate as plan_gate
from stockade.spec.run import RunSpec
from stockade.spec.sandbox import Egress, SandboxSpec
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.network.allocator import RUN_PREFIX, Allocator, shut_out_broadcasts
from stockade_supervisor.backends.docker.network.gate import GateOf
from stockade_supervisor.backends.docker.spares.waiting import START_SECONDS
from stockade_supervisor.backends.progress import new_id
from stockade_supervisor.files import gates_folder
from stockade_supervisor.tasks import Tasks
from stockade_supervisor.vault import Vault

_SLACK_SECONDS = 120
_SHUT_SECONDS = 1.0


class RunGate(NamedTuple):
    """One that has started."""

    claim: Claim
    planned: Container
    id: str

    @property
    def inner(self) -> Network:
        return networks(self.claim)[0]


def new_name() -> str:
    return f"{RUN_PREFIX}{new_id()}"


class RunGates:
    """Each serves one run, and has no record."""

    def __init__(
        self, engine: Engine, home: Home, allocator: Allocator, gate_of: GateOf, vault: Vault, tasks: Tasks
    ) -> None:
        self._engine, self._folder, self._allocator = engine, gates_folder(home), allocator
        self._gate_of, self._vault, self._tasks = gate_of, vault, tasks

    async def start(
        self, name: str, image: Image, resolvers: tuple[str, ...], give_way: Callable[[str], object] | None = None
    ) -> RunGate:
        """A gate that lets nothing through. A spare has `give_way`, as in `Allocator.claim_unrecorded`."""
        engine, held = self._engine, self._allocator.unrecorded
        claim = await self._allocator.claim_unrecorded(name, "run", networked=True, give_way=give_way)
        try:
            claim = await self._allocator.make_networks(claim, lambda new: held.update({name: new}))
            gate = self._gate_of(claim, None)
            gate.open()
            await gate.set_deadline(time.time() + START_SECONDS)
            revision = gate.write_settings(SandboxSpec())
            if made := await engine.networks.inspect(networks(claim)[0].name):
                shut_out_broadcasts(made.bridge)
            planned = plan_gate(claim, image, Egress(resolvers=resolvers))
            ref = await engine.containers.create(planned)
            await engine.containers.start(ref)
            await gate.until_ready(revision)
        except BaseException:
            await asyncio.wait([self._tasks.spawn(self._take_down(claim, None, None), f"take down {name}")])
            raise
        return RunGate(claim, planned, ref)

    async def set_deadline(self, gate: RunGate, deadline: float) -> None:
        await self._gate_of(gate.claim, None).set_deadline(deadline)

    async def open_for(self, gate: RunGate, spec: RunSpec, command_id: str) -> None:
        """Return once the run's rules are in force."""
        self._allocator.yielding.pop(gate.claim.name, None)
        folders = self._gate_of(gate.claim, gate.id)
        folders.serve_run(command_id)
        await folders.set_deadline(time.time() + spec.timeout + _SLACK_SECONDS)
        await folders.configure(SandboxSpec(egress=spec.egress), None, wait=True)

    async def shut(self, gate: RunGate) -> bool:
        """Let nothing more through. If this is true, all its decisions are in the journal."""
        with contextlib.suppress(StockadeError, OSError):
            return await self._gate_of(gate.claim, None).shut(_SHUT_SECONDS)
        return False

    def take_down(self, gate: RunGate, after: asyncio.Task[None] | None) -> asyncio.Task[None]:
        """`after` is the removal of its run's container. When the task ends, the decisions are in the journal."""
        name = gate.claim.name
        self._allocator.yielding[name] = lambda _: None
        return self._tasks.spawn(self._take_down(gate.claim, gate.id, after), f"take down {name}")

    def close_leftovers(self) -> None:
        """Those of a supervisor that was killed. Their containers and networks are strays."""
        for folder in self._folder.glob(f"{RUN_PREFIX}*"):
            claim = self._allocator.bare(folder.name, "run")
            with contextlib.suppress(StockadeError):
                self._gate_of(claim, None).follow()
                self._close(claim)

    async def _take_down(self, claim: Claim, ref: str | None, after: asyncio.Task[None] | None) -> None:
        try:
            if after:
                await asyncio.wait([after])
            if ref:
                await self._engine.containers.stop(ref, 2)
            await self._allocator.remove_objects(claim.name)
        finally:
            self._allocator.release(claim.name)
            self._close(claim)

    def _close(self, claim: Claim) -> None:
        self._gate_of(claim, None).close()
        shutil.rmtree(claim.folder, ignore_errors=True)
        self._vault.forget(claim.name)
