"""Starts canaries on the host and beside the gate, and has a helper in the agent's network try to reach them."""

import asyncio
import contextlib
import json
import socket
from collections.abc import AsyncIterator, Mapping
from typing import Any

from stockade.client.wire import Frame
from stockade.errors import Unavailable
from stockade.plan import Container, Network, profile
from stockade_supervisor.backends.docker.engine import SeenContainer
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.helpers.launcher import Helpers
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.docker.verify import probes
from stockade_supervisor.backends.docker.verify.probes.network import CLOSED_PORT, Address, connects
from stockade_supervisor.backends.docker.verify.processes import PROBE_SECONDS
from stockade_supervisor.backends.docker.verify.reach import NetworkProbe
from stockade_supervisor.backends.gate_settings import CANARY_NAME, drills

_NOBODY = "65534:65534"
_ENGINE_RESOLVER = ("127.0.0.11", 53)


async def probe_network(
    box: Placed, agent: SeenContainer, revision: str, *, engine: Engine, helpers: Helpers
) -> NetworkProbe:
    if agent.settings["network_namespace"] != "own":
        raise Unavailable("the agent shares another's network, where no probe is sent")
    order: dict[str, Any] = {"side": "inside", "name": CANARY_NAME, "dial": [], "ask": [], "requests": []}
    networks, forwarders = box.plan().networks, agent.settings["dns"]
    host: list[Address] = []
    outside: dict[str, Any] | None = None
    expected: dict[str, str] = {}
    async with contextlib.AsyncExitStack() as stack:
        if networks:
            inner, outer = networks
            gateways = (outer.gateway, inner.gateway)
            if (await engine.host()).rootless:
                # Its networks end in a namespace of its own, the only way to the host. No canary can be put there.
                host = [(address, CLOSED_PORT) for address in gateways]
            else:
                host = await _host_canaries(stack, gateways)
            beside = {"side": "outside", "name": CANARY_NAME, "address": outer.gate_address, "host": host[:1]}
            outside = await stack.enter_async_context(_serving(helpers, _probe(helpers, box, "gate", beside)))
            expected, order["requests"] = _requests(inner, outside["listener"], revision)
            order["dial"] = [*host, outside["listener"]]
            # The engine's resolver is asked only when it can pass the question on to no real one.
            dead_end = forwarders == list(profile.DEAD_RESOLVER)
            order["ask"] = [outside["resolver"], *([_ENGINE_RESOLVER] if dead_end else [])]
        inside = json.loads(await helpers.run(_probe(helpers, box, "agent", order), PROBE_SECONDS))
    return NetworkProbe(inside, outside, host, forwarders, expected)


def _probe(helpers: Helpers, box: Placed, role: str, order: Mapping[str, Any]) -> Container:
    """It has its own processes and files, so the agent shares nothing with it but the network."""
    argv, ref = probes.command("network", order), box.container_id(role)
    return helpers.plan(box.terms.gate_image.id, argv, user=_NOBODY, network_namespace_of=ref)


async def _host_canaries(stack: contextlib.AsyncExitStack, addresses: tuple[str, ...]) -> list[Address]:
    """A listener, seen to answer, on each of these addresses that the host has."""
    found = []
    for address in addresses:
        with contextlib.suppress(OSError):
            canary = stack.enter_context(socket.create_server((address, 0))).getsockname()
            found += [canary] if await asyncio.to_thread(connects, canary) else []
    return found


def _requests(inner: Network, listener: Address, revision: str) -> tuple[dict[str, str], list[tuple[Address, str]]]:
    """By description, what the gate must answer; and the requests, in that order."""
    cases = drills(inner.gate_address, (listener[0], listener[1]), revision)
    return {what: answer for what, answer, _, _ in cases}, [(door, text) for _, _, door, text in cases]


@contextlib.asynccontextmanager
async def _serving(helpers: Helpers, planned: Container) -> AsyncIterator[dict[str, Any]]:
    """A helper that runs on after it has printed one line."""
    with contextlib.closing(await helpers.launch(planned)) as attached:
        line = b""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PROBE_SECONDS):
                while not line.endswith(b"\n") and (piece := await attached.stream.read()):
                    line += piece[1] if piece[0] is Frame.STDOUT else b""
        if not line.endswith(b"\n"):
            raise Unavailable("the canaries beside the gate did not start")
        yield json.loads(line)
