"""The engine as a whole: its facts, its events, its networks and its volumes."""

import dataclasses
import json
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Self

from stockade.errors import Refused
from stockade.plan import Network, Volume
from stockade_supervisor.backends.docker.engine import render, unsupported
from stockade_supervisor.backends.docker.engine.archives import Archives
from stockade_supervisor.backends.docker.engine.containers import Containers, label_filter
from stockade_supervisor.backends.docker.engine.images import Images
from stockade_supervisor.backends.docker.engine.lines import whole_lines
from stockade_supervisor.backends.docker.engine.network_cache import NetworkCache
from stockade_supervisor.backends.docker.engine.seen import Change, Host, SeenNetwork, SeenVolume
from stockade_supervisor.backends.docker.engine.transport import LOOK_SECONDS, PING_SECONDS, Transport


class Networks:
    """The Engine API's calls on networks."""

    def __init__(self, transport: Transport) -> None:
        self._call = transport.call
        self.cache = NetworkCache(self.inspect)

    async def create(self, planned: Network) -> str:
        return str((await self._call("POST", "/networks/create", render.network(planned)))["Id"])

    async def inspect(self, name: str) -> SeenNetwork | None:
        data = await self._call("GET", f"/networks/{name}", tolerate=(404,))
        return SeenNetwork.parse(data) if data else None

    async def labelled(self, labels: Mapping[str, str]) -> list[SeenNetwork]:
        rows = await self._call("GET", "/networks", query=label_filter(labels) if labels else None)
        return [SeenNetwork.parse(row) for row in rows]

    async def remove(self, ref: str) -> bool:
        """Detach whatever is still on the network, and remove it. False if it was gone before."""
        seen = await self.inspect(ref)
        if seen is None:
            return False
        for member in seen.members:
            body = {"Container": member, "Force": True}
            await self._call("POST", f"/networks/{seen.id}/disconnect", body, tolerate=(404, 500))
        return await self._call("DELETE", f"/networks/{seen.id}", tolerate=(404,)) is not None


class Volumes:
    """The Engine API's calls on volumes."""

    def __init__(self, transport: Transport) -> None:
        self._call = transport.call

    async def create(self, planned: Volume) -> None:
        await self._call("POST", "/volumes/create", render.volume(planned))

    async def inspect(self, name: str) -> SeenVolume | None:
        data = await self._call("GET", f"/volumes/{name}", tolerate=(404,))
        return SeenVolume.parse(data) if data else None

    async def named(self, prefix: str) -> list[SeenVolume]:
        found = await self._call("GET", "/volumes", query={"filters": json.dumps({"name": [prefix]})})
        return [SeenVolume.parse(row) for row in found["Volumes"] or () if row["Name"].startswith(prefix)]

    async def remove(self, name: str) -> bool:
        return await self._call("DELETE", f"/volumes/{name}", tolerate=(404,), seconds=None) is not None


class Engine:
    """One Docker engine. Calls raise EngineUnavailable for silence, and EngineRefused for an error."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._transport = Transport(url)
        self.containers = Containers(self._transport, self.host)
        self.archives = Archives(self._transport)
        self.images = Images(self._transport)
        self.networks = Networks(self._transport)
        self.volumes = Volumes(self._transport)
        self.known: Host | None = None
        """What it last said of itself. None if it then gave no answer."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def probe(self) -> Host:
        """Ask the engine about itself, now."""
        return await self._ask(PING_SECONDS)

    async def _ask(self, seconds: float) -> Host:
        try:
            info = await self._transport.call("GET", "/info", seconds=seconds)
            reason = unsupported.reason(self._transport.version, info)
            self.known = dataclasses.replace(Host.parse(info), unsupported=reason)
        except Exception:
            self.known = None
            raise
        return self.known

    async def require_open(self) -> None:
        await self._transport.knock()

    async def require_supported(self) -> None:
        if reason := (await self.host()).unsupported:
            raise Refused(reason)

    async def host(self) -> Host:
        return self.known or await self._ask(LOOK_SECONDS)

    async def changes(
        self, since: float, until: float, actions: Sequence[str], container: str | None = None
    ) -> AsyncGenerator[Change, None]:
        """Events in a span of time, past or future. The span's end bounds the call, so a stall is noticed."""
        filters = {"event": list(actions)} | ({"container": [container]} if container else {})
        query = {"since": f"{since:.9f}", "until": f"{until:.9f}", "filters": json.dumps(filters)}
        seconds = max(until - time.time(), 0) + PING_SECONDS
        whole = False
        try:
            async with self._transport.open("GET", "/events", query=query, seconds=seconds) as reply:
                async for line in whole_lines(reply.content.iter_any()):
                    event = json.loads(line)
                    actor = event["Actor"]
                    change = Change(event["Type"], event["Action"], actor["ID"], actor.get("Attributes") or {})
                    if (change.kind, change.action) == ("network", "destroy"):
                        self.networks.cache.forget(change.attributes.get("name", ""))
                    yield change
            whole = time.time() >= until
        finally:
            if not (whole or container):
                # An engine that restarts can lose a network and leave its bridge.
                self.networks.cache.clear()
