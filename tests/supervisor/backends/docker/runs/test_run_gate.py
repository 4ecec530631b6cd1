"""A run with allowed hosts. Its origin and resolver listen on a Docker network of the test's own."""

import contextlib
import json
import os

import pytest

from tests.support.commands import client, last_finished, nap, sleepers
from tests.support.needs import need
from tests.support.origin import Origin
from tests.support.resolver import RecordingResolver
from tests.support.site import docker, eventually, inspect, unique

pytestmark = pytest.mark.docker


@pytest.fixture(scope="module")
def world():
    need(os.geteuid() == 0, "root, for a resolver on port 53")
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(docker, "network", "rm", network := docker("network", "create", unique("stockade-test")))
        address = inspect(network, "network")["IPAM"]["Config"][0]["Gateway"]
        names = {name: [address] for name in ("origin.test", "public.test", "other.test")}
        yield cleanup.enter_context(Origin(address)), cleanup.enter_context(RecordingResolver(names, address, 53))


def leftovers(site):
    return [*site.objects(), *site.objects("network"), *site.objects("volume"), *site.home.path.glob("gates/*")]


def test_only_the_named_hosts_are_reached_and_nothing_is_left(shared, world):
    origin, resolver = world
    script = f"for h in origin public other; do curl -so /dev/null -w '%{{http_code}} ' $h.test:{origin.port}; done"
    direct = f"curl -s -m 2 --noproxy '*' {origin.address}:{origin.port}"
    done = shared.cli(
        *("run", "--json", "--resolver", resolver.address, "--allow", f"public.test:{origin.port}"),
        *("--private", f"origin.test:{origin.port}={origin.address}/32", "--", "sh", "-c", f"{script}; {direct}"),
    )
    assert json.loads(done.stdout)["stdout"] == "200 403 403 ", done.stderr
    assert len(origin.requests) == 1
    assert "other.test" not in resolver.queries
    assert [event["host"] for event in shared.events("egress.allowed")] == ["origin.test"]
    assert [event["host"] for event in shared.events("egress.denied")] == ["public.test", "other.test"]
    eventually(lambda: not leftovers(shared))


def test_a_timeout_takes_the_gate_down(shared):
    assert shared.run("sleep", "60", allow=["origin.test"], timeout=0.5).outcome == "timed_out"
    eventually(lambda: not leftovers(shared))


def test_the_next_supervisor_removes_the_gate_of_a_killed_one(shared):
    long = nap()
    with client("run", "--allow", "origin.test", "--", "sleep", long):
        eventually(lambda: sleepers(long), 60)
        shared.kill()
    eventually(lambda: "supervisor ended" in last_finished(shared).get("reason", "") and not leftovers(shared), 60)
