"""Reads what exists of one sandbox."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from stockade.host.home import Home
from stockade.plan import networks
from stockade_egress import contract
from stockade_supervisor.backends.cgroup_limits import Limits
from stockade_supervisor.backends.docker.engine import SeenContainer, SeenNetwork, SeenVolume
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.docker.storage import quota
from stockade_supervisor.backends.docker.usage.cgroups import Cgroup
from stockade_supervisor.vault import Vault


@dataclass(frozen=True)
class Observation:
    """A sandbox's Docker objects at one moment. None is one that is gone."""

    gate: SeenContainer | None
    agent: SeenContainer | None
    networks: Mapping[str, SeenNetwork | None]
    volume: SeenVolume | None
    """None also when the file behind a quota is gone."""
    timer: SeenContainer | None = None
    limits: Mapping[str, Limits] = field(default_factory=dict)
    """By container id, what the kernel holds. Only for those that run, and whose cgroups this process can see."""
    keys_lost: bool = False
    """The gate needs keys, and they, or the folder that it has mounted for them, were deleted."""

    def container(self, role: str) -> SeenContainer | None:
        return {"gate": self.gate, "timer": self.timer, "agent": self.agent}[role]


class Observer:
    """Asks Docker, the kernel and the vault, all at once."""

    def __init__(self, engine: Engine, home: Home, vault: Vault) -> None:
        self._engine, self._home, self._vault = engine, home, vault

    async def observe(self, box: Placed) -> Observation:
        engine = self._engine
        names = [network.name for network in networks(box.claim)]
        gate, agent, timer, volume, found = await asyncio.gather(
            container(engine, box.gate_id),
            container(engine, box.agent_id),
            container(engine, box.timer_id),
            engine.volumes.inspect(box.claim.docker_name("data")),
            asyncio.gather(*map(engine.networks.cache.current, names)),
        )
        if box.spec.limits.disk and not quota.backing_file(self._home, box.name).exists():
            volume = None
        cgroups = {each.id: Cgroup.of(each.pid, each.id) for each in (gate, agent, timer) if each and each.pid}
        limits = {ref: cgroup.limits() for ref, cgroup in cgroups.items() if cgroup}
        keys = box.spec.secret_names
        keys_lost = bool(keys) and (self._vault.lacks(box.name, keys) or _holds_deleted_keys(gate))
        return Observation(gate, agent, dict(zip(names, found, strict=True)), volume, timer, limits, keys_lost)


def _holds_deleted_keys(gate: SeenContainer | None) -> bool:
    """A mount stays with its folder when that is deleted, and shows nothing of a new one under the same name."""
    if not (gate and gate.pid):
        return False
    try:
        mounts = Path(f"/proc/{gate.pid}/mountinfo").read_text(errors="replace")
        # In another PID namespace than the engine's, that number is somebody else's.
        its_own = gate.id in Path(f"/proc/{gate.pid}/cgroup").read_text()
    except OSError:
        return False
    return its_own and f"//deleted {contract.SECRETS_DIR} " in mounts


async def is_alive(engine: Engine, ref: str | None) -> bool:
    seen = await container(engine, ref)
    return bool(seen and seen.alive)


async def container(engine: Engine, ref: str | None) -> SeenContainer | None:
    seen = await engine.containers.inspect(ref) if ref else None
    return None if seen is None or seen.status in ("removing", "dead") else seen
