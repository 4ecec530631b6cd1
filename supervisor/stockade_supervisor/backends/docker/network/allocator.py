"""Gives out names and subnets that no other home on this engine has, and makes and removes their networks."""

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import Callable
from pathlib import Path

from stockade.errors import Conflict, NoCapacity, StockadeError
from stockade.host.engine_address import socket_path
from stockade.host.home import Home
from stockade.plan import HOME_LABEL, SANDBOX_LABEL, Claim, networks
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.transport import EngineRefused
from stockade_supervisor.backends.docker.network.subnets import choose_pair, host_routes
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.reservations import Reservations
from stockade_supervisor.files import gates_folder
from stockade_supervisor.records.store import Records
from stockade_supervisor.vault import Vault

RUN_PREFIX = "run."
"""Begins the claim of a run with a gate. No sandbox has a dot in its name."""
_NETWORK_ATTEMPTS = 5
_GLANCE_SECONDS = 0.05


class Allocator:
    """What it gives out is held until `release`."""

    def __init__(
        self, engine: Engine, home: Home, vault: Vault, records: Records, reservations: Reservations, pool: str
    ) -> None:
        self._engine, self._vault, self._records = engine, vault, records
        self._home_id, self._folder = home.id, gates_folder(home)
        self._reservations, self._pool = reservations, pool
        self.unrecorded: dict[str, Claim] = {}
        """By name, the claims of spares and of runs that have a gate. No record has them."""
        self.yielding: dict[str, Callable[[str], object]] = {}
        """By name, those of them that nobody uses, each with what makes it go."""

    def bare(self, name: str, owner: str) -> Claim:
        """A claim without networks, which holds nothing."""
        secrets = self._vault.gate_folder(name)
        return Claim(name, owner, self._home_id, *map(str, (self._folder / name, secrets, secrets.with_name("quota"))))

    async def check_name(self, name: str) -> None:
        """Raises Conflict if another home has containers under it."""
        for listed in await self._engine.containers.labelled({SANDBOX_LABEL: name}):
            if (other := listed.labels.get(HOME_LABEL, self._home_id)) != self._home_id:
                raise _taken(name, f"another Stockade home ({other})")

    async def claim(self, name: str, owner: str, *, networked: bool) -> Claim:
        """If no subnets are free, it waits for those of a spare, or of a run that has ended."""
        while True:
            could_be_freed = self._about_to_yield()
            try:
                return await self._claim(name, owner, networked)
            except NoCapacity:
                if not (other := self._about_to_yield() or could_be_freed):
                    raise
            while give_way := self.yielding.get(other):
                give_way(other)
                await asyncio.sleep(_GLANCE_SECONDS)

    async def claim_unrecorded(
        self, name: str, owner: str, *, networked: bool, give_way: Callable[[str], object] | None
    ) -> Claim:
        """A spare has `give_way`, and takes only subnets that are free."""
        if give_way is None:
            self.unrecorded[name] = await self.claim(name, owner, networked=networked)
        else:
            self.unrecorded[name] = await self._claim(name, owner, networked)
            self.yielding[name] = give_way
        return self.unrecorded[name]

    def recorded(self, name: str) -> None:
        """A record has this claim now, or nothing does."""
        self.unrecorded.pop(name, None)
        self.yielding.pop(name, None)

    def _about_to_yield(self) -> str | None:
        return next((name for name in self.yielding if self.unrecorded[name].inner_subnet), None)

    async def _claim(self, name: str, owner: str, networked: bool) -> Claim:
        used = await self._used_subnets() if networked else None
        # The engine shows another home's claim only once it has containers and networks.
        if not self._reservations.take(name, f"name {name} on {os.path.realpath(socket_path(self._engine.url))}"):
            raise _taken(name, "another Stockade home")
        try:
            made = self.bare(name, owner)
            return made if used is None else self._with_subnets(made, used)
        except StockadeError:
            self.release(name)
            raise

    def release(self, name: str) -> None:
        self._reservations.release(name)
        self.recorded(name)

    async def make_networks(self, claim: Claim, store: Callable[[Claim], object]) -> Claim:
        """Where another program has just taken the subnets, the claim gets others, and `store` hears of it."""
        attempts = _NETWORK_ATTEMPTS
        while True:
            try:
                for network in networks(claim):
                    await self._engine.networks.create(network)
            except EngineRefused as error:
                attempts -= 1
                if not (attempts and "overlap" in error.detail):
                    raise
                await self.remove_objects(claim.name)
                store(claim := self._with_subnets(claim, await self._used_subnets()))
            else:
                return claim

    async def remove_objects(self, name: str) -> None:
        """This home's containers and networks under a name."""
        engine, labels = self._engine, {HOME_LABEL: self._home_id, SANDBOX_LABEL: name}
        await asyncio.gather(*(engine.containers.remove(each.id) for each in await engine.containers.labelled(labels)))
        for network in await engine.networks.labelled(labels):
            await engine.networks.remove(network.id)

    async def _used_subnets(self) -> list[str]:
        found = await self._engine.networks.labelled({})
        return [subnet for network in found for subnet in network.subnets] + host_routes()

    def _with_subnets(self, claim: Claim, used: list[str]) -> Claim:
        held = [*(Placed.of(record).claim for record in self._records.all()), *self.unrecorded.values()]
        ours = [subnet for each in held for subnet in (each.inner_subnet, each.outer_subnet) if subnet]
        inner, outer = choose_pair(
            self._pool, used + ours, lambda pair: self._reservations.take(claim.name, f"subnet {pair}")
        )
        return dataclasses.replace(claim, inner_subnet=inner, outer_subnet=outer)


def _taken(name: str, holder: str) -> Conflict:
    return Conflict(
        f"The name {name} is taken on this engine by {holder}. Use that STOCKADE_HOME, or choose another name."
    )


def shut_out_broadcasts(bridge: str) -> None:
    """Without this, broadcast UDP from an internal network reaches the host. `verify` warns if it failed."""
    with contextlib.suppress(OSError):
        Path("/proc/sys/net/ipv4/conf", bridge, "rp_filter").write_text("1")
