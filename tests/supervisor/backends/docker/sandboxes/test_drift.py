"""Drift, caused with the Docker CLI while the supervisor watches."""

import urllib.request

import pytest

from stockade_supervisor.backends.docker.images.store import own_reference
from tests.support.boxes import GATED, PATIENCE, declared, is_running, on_demand
from tests.support.drifts import DAMAGE, stray, weaknesses
from tests.support.ports import unused_port
from tests.support.side_by_side import side_by_side
from tests.support.site import docker, eventually, inspect, unique

pytestmark = pytest.mark.docker
SERVER = ["python3", "-m", "http.server", "8000"]
IN_PLACE = [name for name, damage in DAMAGE.items() if not damage.restarts_agent]
GROUPS = [IN_PLACE[:6], IN_PLACE[6:], ["killed gate", "removed agent"], ["removed gate", "cpu quota"]]


def served(port):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}/kept", timeout=2
        ) as reply:
            return reply.read() == b"data\n"
    except OSError:
        return False


def test_the_groups_hold_all_damage():
    assert sorted(name for group in GROUPS for name in group) == sorted(DAMAGE)


@pytest.mark.parametrize("names", GROUPS, ids=", ".join)
@side_by_side
def test_drift_is_journalled_once_and_mended(shared, names):
    port = unused_port()
    box = on_demand(shared, command=SERVER, ports=[f"{port}:8000"], grace=0, **GATED)
    box.sh("echo data > /data/kept")
    deadline = box.deadline
    for damage in map(DAMAGE.get, names):
        row = shared.row(box.name)
        born = inspect(row["container"])["State"]["StartedAt"]
        this = {"kind": damage.kind, "field": damage.field.format(**row)}
        damage.cause(shared, row)
        box.until("drift.repaired", **this)
        eventually(lambda: served(port), PATIENCE, f"the port answers after {this}")
        (event,) = box.until("drift.detected", **this)
        assert event["expected"] != event["found"]
        assert damage.expected_and_found in (None, (event["expected"], event["found"]))
        assert weaknesses(shared.row(box.name)) == []
        assert (inspect(box.container)["State"]["StartedAt"] != born) == damage.restarts_agent
    assert (box.state, box.deadline) == ("running", deadline)
    assert box.sh("cat /data/kept") == "data"
    assert not box.events("sandbox.exited")
    assert len(shared.objects(sandbox=box.name)) == 2
    box.remove()
    assert not any(shared.objects(kind, sandbox=box.name) for kind in ("container", "network", "volume"))


@side_by_side
def test_a_third_party_is_put_off_the_agents_network_and_left_running(shared):
    box, other = on_demand(shared, **GATED), unique("intruder")
    docker("run", "-d", f"--name={other}", f"--network={box.network}", own_reference("agent"))
    try:
        assert box.until("drift.repaired", kind="intruder")[0]["found"] == other
        assert is_running(other)
        assert not inspect(other)["NetworkSettings"]["Networks"]
    finally:
        docker("rm", "-f", other)


@side_by_side
def test_orphans_go_and_their_volumes_stay(shared):
    label, network, volume = f"--label=stockade.home={shared.home.id}", unique("orphan"), unique("orphan")
    shared.call("GET", "status")
    docker("volume", "create", label, volume)
    docker("network", "create", label, network)
    container = stray(shared, sandbox="gone")

    def orphans(kind):
        return sorted(event["found"] for event in shared.events(kind) if event["kind"] == "orphan")

    eventually(lambda: len(orphans("drift.repaired")) >= 2, PATIENCE)
    assert orphans("drift.detected") == orphans("drift.repaired") == [network, container]
    assert (inspect(container), inspect(network, "network")) == (None, None)
    assert inspect(volume, "volume")


@side_by_side
def test_a_mount_that_is_gone_is_not_made_again_and_the_data_outlasts_the_quarantine(shared):
    folder = shared.home.path.with_name(unique("skills"))
    folder.mkdir()
    box = declared(shared, mounts=[f"{folder}:/opt/skills"])
    box.sh("echo data > /data/kept")
    folder.rmdir()
    docker("rm", "-f", box.container)
    assert str(folder) in box.until("sandbox.quarantined")[0]["reason"]
    assert (box.state, is_running(box.gate), folder.exists()) == ("quarantined", False, False)
    folder.mkdir()
    assert box.do("start")["state"] == "running"
    assert box.sh("cat /data/kept") == "data"
