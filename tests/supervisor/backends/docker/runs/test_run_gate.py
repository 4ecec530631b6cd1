"""A run with allowed hosts. Its origin and resolver listen on a Docker network of the test's own."""

import contextlib
import json
import os

import pytest

from stockade_supervisor.journal.database import open_reader
from tests.support.commands import client, last_finished, nap, sleepers, spares
from tests.support.needs import need
from tests.support.origin import Origin
from tests.support.resolver import RecordingResolver
from tests.support.site import Site, docker, eventually, inspect, unique

pytestmark = pytest.mark.docker


@pytest.fixture(scope="module")
def world():
    need(os.geteuid() == 0, "root, for a resolver on port 53")
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(docker, "network", "rm", network := docker("network", "create", unique("stockade-test")))
        address = inspect(network, "network")["IPAM"]["Config"][0]["Gateway"]
        names = {name: [address] for name in ("origin.test", "public.test", "other.test")}
        yield cleanup.enter_context(Origin(address)), cleanup.enter_context(RecordingResolver(names, address, 53))


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("home"), {"pool": {"size": 1, "sandboxes": 1}}) as site:
        yield site


def earned(site, **spec):
    site.run("true", **{"allow": ["first.test"]} | spec)
    (spare,) = eventually(lambda: spares(site, "gate"), 60)
    return spare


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


def test_a_spare_gate_has_only_its_own_runs_rules_and_all_its_decisions_come_with_the_result(pooled, world):
    origin, resolver = world

    def opening(host):
        rule = {"host": host, "port": origin.port, "cidr": f"{origin.address}/32"}
        return {"allow": [], "private": [rule], "resolvers": [resolver.address]}

    spare = earned(pooled, env={"FIRST": "1"}, **opening("public.test"))
    assert ".test" not in (pooled.home.path / "gates" / spare / "control/config.json").read_text()
    assert "FIRST" not in str([inspect(name) for name in pooled.objects(sandbox=spare)])
    # So many refusals are summed in the gate's memory, and written only later.
    script = (
        f"curl -so /dev/null -w '%{{http_code}}' origin.test:{origin.port}; "
        f"curl -s 'public.test:{origin.port}/[1-300]' >/dev/null"
    )
    assert pooled.run("sh", "-c", script, **opening("origin.test")).stdout == "200"
    with contextlib.closing(open_reader(pooled.home.database)) as journal:
        rows = journal.execute("SELECT type, details FROM events WHERE type LIKE 'egress.%'").fetchall()
    decisions, finished = [json.loads(details) | {"type": kind} for kind, details in rows], last_finished(pooled)
    assert finished["pool"] == "hit"
    assert {(each["run"], each["open"]) for each in decisions} == {(finished["run"], False)}
    assert sum(each["count"] for each in decisions if each["type"] == "egress.denied") == 300
    assert [each["host"] for each in decisions if each["type"] == "egress.allowed"] == ["origin.test"]
    eventually(lambda: not pooled.objects(sandbox=spare) and not pooled.objects("network", sandbox=spare))


@pytest.mark.parametrize("meddling", ["gate's limits", "gate's death", "run's network"])
def test_a_spare_gate_that_was_meddled_with_is_not_used(pooled, meddling):
    spare = earned(pooled)
    (gate,), (run,) = (pooled.objects(sandbox=spare, role=role) for role in ("gate", "run"))
    docker(
        *{
            "gate's limits": ("update", "--pids-limit", "9999", gate),
            "gate's death": ("kill", gate),
            "run's network": ("network", "connect", *pooled.objects("network", sandbox=spare, role="outer"), run),
        }[meddling]
    )
    assert pooled.run("true", allow=["first.test"]).exit_code == 0
    assert last_finished(pooled)["pool"] == "miss"
    eventually(lambda: not pooled.objects(sandbox=spare))


def test_the_next_supervisor_knows_whose_decisions_a_claimed_spare_gate_made(pooled):
    earned(pooled)
    long = nap()
    with client("run", "--allow", "first.test", "--", "sh", "-c", f"sleep {long}; curl late.test") as running:
        eventually(lambda: sleepers(long), 60)
        eventually(lambda: spares(pooled, "gate"), 60)
        # A stopped supervisor reads no decision, and its connection keeps the run alive.
        (supervisor := pooled.supervisor()).suspend()
        try:
            sleepers(long)[0].kill()
            eventually(
                lambda: any("late.test" in file.read_text() for file in pooled.home.path.glob("gates/*/*/*.jsonl"))
            )
        finally:
            supervisor.kill()
        running.wait(30)
    eventually(lambda: "supervisor ended" in last_finished(pooled).get("reason", "") and not leftovers(pooled), 60)
    (late,) = [event for event in pooled.events("egress.denied") if event["host"] == "late.test"]
    assert late["run"] == last_finished(pooled)["run"]
    assert not pooled.events("drift.detected")


def test_spare_gates_end_with_their_supervisor(pooled):
    earned(pooled)
    pooled.stop()
    assert not leftovers(pooled)
