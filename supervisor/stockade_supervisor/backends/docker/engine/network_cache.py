"""Spares the engine the inspection of a network that the kernel shows to be unchanged.

Docker reads all of its networks to answer for one, so that call costs more with every sandbox.
"""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path

from stockade_supervisor.backends.docker.engine.seen import SeenNetwork

Ports = frozenset[str]


class NetworkCache:
    """A network's settings cannot be changed, its bridge goes with it, and each member has a port on that bridge.

    So an answer holds while the bridge has the same ports. Where this process cannot see the bridge, none is kept.
    """

    def __init__(
        self, inspect: Callable[[str], Awaitable[SeenNetwork | None]], interfaces: Path = Path("/sys/class/net")
    ) -> None:
        self._inspect, self._interfaces = inspect, interfaces
        self._known: dict[str, tuple[SeenNetwork, Ports | None]] = {}

    async def current(self, name: str) -> SeenNetwork | None:
        """What `inspect` would say now."""
        last, ports = self._known.get(name, (None, None))
        before = self._ports(last) if last else None
        if ports and ports == before:
            return last
        known = self._known
        seen = await self._inspect(name)
        if seen is None:
            known.pop(name, None)
        else:
            # Ports that changed during the call, or a member that is coming or going, may not be in the answer.
            settled = last and last.id == seen.id and before == self._ports(seen) and _accounts_for(seen, before)
            known[name] = seen, before if settled else None
        return seen

    def forget(self, name: str) -> None:
        self._known.pop(name, None)

    def clear(self) -> None:
        """Answers that are on their way are not kept either."""
        self._known = {}

    def _ports(self, network: SeenNetwork) -> Ports | None:
        try:
            return frozenset(os.listdir(f"{self._interfaces}/{network.bridge}/brif"))
        except OSError:
            return None


def _accounts_for(network: SeenNetwork, ports: Ports | None) -> bool:
    """An endpoint that is in no container yet is listed as `ep-ID`, and keeps its port when it joins one."""
    return len(network.members) == len(ports or ()) and all(map(str.isalnum, network.members))
