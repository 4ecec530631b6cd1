"""The gate and networks of a run that may reach some hosts."""

import asyncio
import contextlib
import shutil
import time
from collections.abc import AsyncIterator

from stockade.errors import StockadeError
from stockade.host.home import Home
from stockade.plan import Claim, Network, networks
from stockade.plan.sandbox import gate as plan_gate
from stockade.spec.run import RunSpec
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.images.store import ImageStore
from stockade_supervisor.backends.docker.network.allocator import RUN_PREFIX, Allocator, shut_out_broadcasts
from stockade_supervisor.backends.docker.network.gate import GateOf
from stockade_supervisor.files import gates_folder
from stockade_supervisor.tasks import Tasks
from stockade_supervisor.vault import Vault

_SLACK_SECONDS = 120


class RunGates:
    """Each lives as long as its run, and has no record."""

    def __init__(
        self,
        engine: Engine,
        home: Home,
        images: ImageStore,
        allocator: Allocator,
        gate_of: GateOf,
        vault: Vault,
        tasks: Tasks,
    ) -> None:
        self._engine, self._folder, self._images, self._allocator = engine, gates_folder(home), images, allocator
        self._gate_of, self._vault, self._tasks = gate_of, vault, tasks

    @contextlib.asynccontextmanager
    async def opened(self, spec: RunSpec, command_id: str) -> AsyncIterator[Network | None]:
        """Yields the inner network, if the run needs one. When this ends, the gate's decisions are in the journal."""
        if not (spec.allow or spec.private):
            yield None
            return
        engine, held, name = self._engine, self._allocator.of_runs, f"{RUN_PREFIX}{command_id}"
        image, ref = await self._images.gate(), None
        claim = held[name] = await self._allocator.claim(name, "run", networked=True)
        try:
            claim = await self._allocator.make_networks(claim, lambda new: held.update({name: new}))
            gate = self._gate_of(claim, None)
            gate.open()
            await gate.set_deadline(time.time() + spec.timeout + _SLACK_SECONDS)
            revision = gate.write_settings(SandboxSpec(egress=spec.egress))
            inner, _ = networks(claim)
            if made := await engine.networks.inspect(inner.name):
                shut_out_broadcasts(made.bridge)
            ref = await engine.containers.create(plan_gate(claim, image, spec.egress))
            await engine.containers.start(ref)
            await gate.until_ready(revision)
            yield inner
        finally:
            await asyncio.wait([self._tasks.spawn(self._take_down(claim, ref), f"take down {name}")])

    def close_leftovers(self) -> None:
        """Those of a supervisor that was killed. Their containers and networks are strays."""
        for folder in self._folder.glob(f"{RUN_PREFIX}*"):
            claim = self._allocator.bare(folder.name, "run")
            with contextlib.suppress(StockadeError):
                self._gate_of(claim, None).follow()
                self._close(claim)

    async def _take_down(self, claim: Claim, ref: str | None) -> None:
        try:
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
