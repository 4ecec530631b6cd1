"""Handles on sandboxes for tests of their life: made on demand, or declared as Pulumi does it but in a second."""

import asyncio
import contextlib
import dataclasses
import socket
from datetime import datetime

from stockade.errors import NotFound, StockadeError
from stockade.host.engine_address import engine_url
from stockade.plan import Claim, Image, plan
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.docker.engine import Engine
from tests.support.site import eventually, inspect, unique

OWNER = "pulumi:tests/declared"
GATED = {"egress": {"allow": ["allowed.test"]}}
PATIENCE = 90


def seconds(stamp):
    return datetime.fromisoformat(stamp).timestamp()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_running(container):
    return bool((found := inspect(container)) and found["State"]["Running"])


class Box:
    """Keys of its `ls` row are attributes, and are asked for anew each time."""

    def __init__(self, site, name):
        self.site, self.name = site, name

    def __getattr__(self, key):
        return self.site.row(self.name)[key]

    @property
    def deadline(self):
        return seconds(self.expires_at)

    @property
    def exists(self):
        try:
            return bool(self.state)
        except NotFound:
            return False

    @property
    def life(self):
        """Changes when the agent is replaced or restarted, or its deadline moves."""
        state = inspect(self.container)
        return state["Id"], state["State"]["StartedAt"], state["State"]["Running"], self.expires_at

    def look(self):
        """Return once the supervisor has had this sandbox's lock, and so has taken the steps that were due."""
        with contextlib.suppress(StockadeError):
            self.site.call("DELETE", f"leases/{self.name}", {"owner": "nobody"})

    def do(self, action, **body):
        return self.site.call("POST", f"sandboxes/{self.name}/{action}", body)

    def sh(self, script):
        result = self.site.exec(self.name, "sh", "-c", script, timeout=PATIENCE)
        assert result.exit_code == 0, result
        return result.stdout.strip()

    def events(self, kind=None):
        return self.site.events(kind, sandbox=self.name)

    def until(self, kind, count=1, /, **details):
        """Wait for so many such events, and return all there are."""

        def found():
            events = [event for event in self.events(kind) if details.items() <= event.items()]
            return len(events) >= count and events

        try:
            return eventually(found, PATIENCE, f"{count} of {kind} {details}")
        except AssertionError as error:
            history = [{key: event[key] for key in event.keys() - {"spec"}} for event in self.events()]
            error.add_note("\n".join(map(str, history[-20:])))
            raise

    def remove(self):
        self.site.call("DELETE", f"claims/{self.name}", {"owner": self.owner})


def on_demand(site, **spec):
    return Box(site, site.create(**spec)["name"])


class Declared(Box):
    """It keeps its data and its record when it expires."""

    def __init__(self, site, name=None, *, passed=None, secrets=None, **spec):
        super().__init__(site, name or unique())
        self.request = {"owner": OWNER, "spec": spec, "passed": passed or {}, "secrets": secrets}

    def create(self, **weakened):
        """Claim the name, and make the Docker objects that are missing. `weakened` changes the agent."""
        site, spec = self.site, SandboxSpec.parse(self.request["spec"])
        images = site.call("POST", "images", {"reference": spec.image, "prepare": True})
        claim = Claim.from_dict(site.call("PUT", f"claims/{self.name}", {"owner": OWNER}))
        site.call("POST", "volumes", {"name": self.name, "disk": spec.limits.disk})
        site.call("POST", "volumes", {"name": self.name, "spec": self.request["spec"], "image": images["agent"]})
        facts = (Image.from_dict(images[role]) for role in ("gate", "agent"))
        self.request |= asyncio.run(_create(plan(spec, claim, *facts, self.request["passed"]), weakened))
        self.request |= {"gate_image": images["gate"], "agent_image": images["agent"]}
        return self

    def lease(self, **spec):
        self.request["spec"] |= spec
        return self.site.call("PUT", f"leases/{self.name}", self.request)


def declared(site, name=None, **spec):
    box = Declared(site, name, **spec).create()
    box.lease()
    return box


async def _create(planned, weakened):
    engine = Engine(engine_url())
    try:
        for container in reversed(planned.containers.values()):
            await engine.containers.remove(container.name)
        for network in planned.networks:
            if not await engine.networks.inspect(network.name):
                await engine.networks.create(network)
        await engine.volumes.create(planned.volume)
        ids = {"gate_id": await engine.containers.create(planned.gate)}
        if planned.timer:
            ids["timer_id"] = await engine.containers.create(planned.timer)
        joined = ids.get("timer_id", ids["gate_id"])
        agent = dataclasses.replace(planned.agent, **{"pid_namespace_of": joined, **weakened})
        return ids | {"agent_id": await engine.containers.create(agent)}
    finally:
        await engine.close()
