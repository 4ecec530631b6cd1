"""Makes one network or one container what its plan says: in place where that can be done, or else anew."""

import dataclasses
import os

from stockade.errors import Refused
from stockade.plan import HOME_LABEL, Container, Network
from stockade_supervisor.backends.base import Lost
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.seen import SeenContainer, SeenNetwork
from stockade_supervisor.backends.docker.network.allocator import shut_out_broadcasts
from stockade_supervisor.backends.docker.sandboxes.drift import fixed_differences
from stockade_supervisor.backends.docker.sandboxes.halting import end_agent
from stockade_supervisor.backends.docker.sandboxes.placement import Placed, store
from stockade_supervisor.records.store import Records
from stockade_supervisor.vault import Vault


class Aligner:
    """Each method stores what it has made at once, and returns the sandbox as it then is."""

    def __init__(self, engine: Engine, records: Records, vault: Vault, home_id: str) -> None:
        self._engine, self._records, self._vault, self._home_id = engine, records, vault, home_id

    async def network(self, box: Placed, planned: Network, seen: SeenNetwork | None) -> Placed:
        engine = self._engine
        if seen and seen.differences(planned):
            if seen.labels.get(HOME_LABEL) != self._home_id:
                raise Refused(f"The network {planned.name} is not Stockade's. Remove it with `docker network rm`.")
            await engine.networks.remove(seen.id)
            seen = None
        if seen is None:
            made = await engine.networks.create(planned)
            if box.gate_id:
                remade = {**box.remade_networks, planned.name: made}
                box = store(self._records, box.name, remade_networks=remade)
            seen = await engine.networks.inspect(made)
        if seen and planned.internal:
            shut_out_broadcasts(seen.bridge)
            for member in seen.members.keys() - {box.gate_id, box.agent_id}:
                await engine.containers.disconnect(member, seen.id)
        return box

    async def container(
        self, box: Placed, role: str, planned: Container, seen: SeenContainer | None
    ) -> tuple[Placed, SeenContainer | None]:
        """Mend in place what can be. Otherwise make a new container, and return None for what was seen."""
        containers = self._engine.containers
        ref = box.container_id(role)
        if seen and seen.status == "paused" and not box.stays_frozen(role):
            await containers.unpause(seen.id)
        if seen and not fixed_differences(planned, seen):
            await self._mend_in_place(box, planned, seen)
            if seen.name != planned.name:
                if await containers.inspect(planned.name):
                    box = self._with_stand_in(box, role)
                await containers.rename(seen.id, box.container_name(role))
            return box, seen
        if role == "agent" and box.spec.pass_env and self._vault.passed(box.name) is None:
            raise Lost(
                f"The pass_env values of {box.name} were held in memory, and are gone. "
                f"Set them, and run `stockade start {box.name}`."
            )
        if ref:
            if role == box.keeper:
                # It cannot finish dying while a paused agent is left in its namespace.
                await end_agent(self._engine, box)
            await containers.remove(ref)
            planned = dataclasses.replace(planned, name=self._with_stand_in(box, role).container_name(role))
        return store(self._records, box.name, **{f"{role}_id": await containers.create(planned)}), None

    def _with_stand_in(self, box: Placed, role: str) -> Placed:
        """The planned name stays free, so that Pulumi can create its own container again."""
        name = f"{box.claim.docker_name(role)}.{os.urandom(3).hex()}"
        return store(self._records, box.name, stand_ins={**box.stand_ins, role: name})

    async def _mend_in_place(self, box: Placed, planned: Container, seen: SeenContainer) -> None:
        containers = self._engine.containers
        # A stopped container would look for a remade network by its old id.
        stale = () if seen.alive else box.remade_networks
        sound = {name for name, address in planned.networks.items() if seen.networks.get(name) == address}
        sound.difference_update(stale)
        for name in seen.networks.keys() - sound:
            await containers.disconnect(seen.id, name)
        for name, address in planned.networks.items():
            if name not in sound:
                await containers.connect(seen.id, name, address)
        if seen.differences(planned):
            await containers.set_limits(seen.id, planned)
