"""The gate and networks of a run that may reach some hosts."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from stockade.plan import SANDBOX_LABEL, Claim, Network, networks
from stockade.plan.sandbox import gate
from stockade.spec.run import RunSpec
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.docker.network import gate as gate_files
from stockade_supervisor.backends.docker.sandboxes.converge import shut_out_broadcasts
from stockade_supervisor.sandboxes import claims
from stockade_supervisor.services import Services

_SLACK_SECONDS = 120


@contextlib.asynccontextmanager
async def run_gate(services: Services, spec: RunSpec, command_id: str) -> AsyncIterator[Network]:
    """Yields the inner network. When this ends, the gate's decisions are in the journal."""
    engine = services.engine
    image, used = await services.library.gate(), await claims.used_subnets(services)
    claim = claims.new_claim(services, f"{claims.RUN_PREFIX}{command_id}", "run", used)
    services.run_claims[claim.name] = claim
    ref = None
    try:
        claim = await claims.make_networks(services, claim, lambda new: services.run_claims.update({new.name: new}))
        gate_files.prepare(services, claim, sandbox=False)
        gate_files.set_deadline(claim, time.time() + spec.timeout + _SLACK_SECONDS)
        revision = gate_files.configure(services, claim, SandboxSpec(egress=spec.egress))
        inner, _ = networks(claim)
        if made := await engine.networks.inspect(inner.name):
            shut_out_broadcasts(made.bridge)
        ref = await engine.containers.create(gate(claim, image, spec.egress))
        await engine.containers.start(ref)
        await gate_files.until_ready(claim, revision)
        yield inner
    finally:
        await asyncio.wait([services.tasks.spawn(_take_down(services, claim, ref), f"take down {claim.name}")])


async def _take_down(services: Services, claim: Claim, ref: str | None) -> None:
    try:
        if ref:
            await services.engine.containers.stop(ref, 2)
        await claims.remove_objects(services, {SANDBOX_LABEL: claim.name})
    finally:
        del services.run_claims[claim.name]
        gate_files.discard(services, claim.name)
