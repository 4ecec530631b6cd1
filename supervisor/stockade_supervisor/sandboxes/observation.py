"""Reads what exists of one sandbox."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from stockade.plan import networks
from stockade_supervisor.engine import SeenContainer, SeenNetwork, SeenVolume
from stockade_supervisor.sandboxes import quota
from stockade_supervisor.sandboxes.records import Record
from stockade_supervisor.services import Services


@dataclass(frozen=True)
class Observation:
    gate: SeenContainer | None
    agent: SeenContainer | None
    networks: Mapping[str, SeenNetwork | None]
    volume: SeenVolume | None
    """None also when the file behind a quota is gone."""
    timer: SeenContainer | None = None

    def container(self, role: str) -> SeenContainer | None:
        return {"gate": self.gate, "timer": self.timer, "agent": self.agent}[role]


async def observe(services: Services, record: Record) -> Observation:
    engine = services.engine
    names = [network.name for network in networks(record.claim)]
    gate, agent, timer, volume, found = await asyncio.gather(
        container(services, record.gate_id),
        container(services, record.agent_id),
        container(services, record.timer_id),
        engine.volumes.inspect(record.claim.docker_name("data")),
        asyncio.gather(*map(engine.networks.inspect, names)),
    )
    if record.spec.limits.disk and not quota.backing_file(services.home, record.name).exists():
        volume = None
    return Observation(gate, agent, dict(zip(names, found, strict=True)), volume, timer)


async def is_alive(services: Services, ref: str | None) -> bool:
    seen = await container(services, ref)
    return bool(seen and seen.alive)


async def container(services: Services, ref: str | None) -> SeenContainer | None:
    seen = await services.engine.containers.inspect(ref) if ref else None
    return None if seen is None or seen.status in ("removing", "dead") else seen
