"""Drift that happens while no supervisor runs, drift that is only reported, and other homes' objects."""

import pytest

from stockade.errors import Conflict
from stockade_supervisor.backends.docker.images.store import own_reference
from tests.support.boxes import GATED, PATIENCE, Box, Declared, declared, is_running, on_demand
from tests.support.drifts import DAMAGE, stray, weaknesses
from tests.support.site import Site, docker, eventually, inspect

pytestmark = pytest.mark.docker


def test_a_returning_supervisor_finds_and_mends_what_was_removed(site):
    boxes = [on_demand(site, **GATED), on_demand(site), declared(site), declared(site)]
    no_network, replaced, no_volume, stopped = boxes
    stopped.do("stop")
    rows = [site.row(box.name) for box in boxes]
    site.stop()

    for member in ("container", "gate"):
        docker("network", "disconnect", rows[0]["network"], rows[0][member])
    docker("network", "rm", rows[0]["network"])
    docker("rm", "-f", rows[1]["container"], rows[2]["container"])
    labels = [f"--label={key}={value}" for key, value in inspect(rows[1]["gate"])["Config"]["Labels"].items()]
    twin = docker("run", "-d", "--network=none", f"--name={rows[1]['container']}", *labels, own_reference("agent"))
    docker("volume", "rm", rows[2]["volume"])
    docker("network", "rm", rows[3]["network"], rows[3]["outer_network"])

    assert no_network.until("drift.repaired", kind="removed_network")[0]["found"] == "missing"
    assert weaknesses(site.row(no_network.name)) == []
    assert inspect(no_network.network, "network")["Internal"]
    assert no_network.sh("curl -s -o /dev/null -w '%{http_code}' http://denied.test/") == "403"

    replaced.until("drift.repaired", kind="removed_agent")
    assert len(replaced.until("drift.detected", kind="look_alike")) == 1
    assert inspect(twin) is None
    assert replaced.sh("id -u") == "1000"

    no_volume.until("sandbox.quarantined")
    (lost,) = no_volume.until("drift.detected", kind="lost_volume")
    assert (lost["field"], lost["expected"], lost["found"]) == ("volume", rows[2]["volume"], "missing")
    with pytest.raises(Conflict, match="not made again unasked"):
        no_volume.do("start")
    assert (no_volume.state, is_running(no_volume.gate)) == ("quarantined", False)
    assert inspect(rows[2]["volume"], "volume") is None

    stopped.do("start")
    assert weaknesses(site.row(stopped.name)) == []
    for box in boxes:
        box.remove()
    assert site.objects() == site.objects("network") == []


def test_report_mode_changes_nothing_but_keeps_deadlines(site):
    site.configure(drift="report", sweep_interval="0.5s")
    box, frozen = on_demand(site, **GATED), declared(site, command=["sleep", "infinity"], grace=2)
    docker("pause", frozen.container, frozen.gate)
    DAMAGE["memory"].cause(site, site.row(box.name))
    orphan = stray(site)
    frozen.lease(ttl=0.1)
    frozen.until("ttl.expired")
    assert not is_running(frozen.container)
    assert not is_running(frozen.gate)
    assert len(box.until("drift.detected", field="agent.memory")) == 1
    assert [event["found"] for event in site.events("drift.detected") if event["kind"] == "orphan"] == [orphan]
    assert is_running(orphan)
    assert inspect(box.container)["HostConfig"]["Memory"] == 2 << 30
    assert not site.events("drift.repaired")

    docker("rm", "-f", box.container)
    box.until("drift.detected", kind="removed_agent")
    box.do("start")
    assert weaknesses(site.row(box.name)) == []


def test_two_homes_never_touch_each_other(site, tmp_path):
    ours = on_demand(site, **GATED)
    row = site.row(ours.name)
    site.stop()
    our_orphan = stray(site)
    DAMAGE["memory"].cause(site, row)
    with Site(tmp_path / "other") as other:
        with pytest.raises(Conflict, match="another Stockade home"):
            Declared(other, ours.name).create()
        their_orphan = stray(other)
        eventually(lambda: other.events("drift.repaired"), PATIENCE)
        other.call("DELETE", f"claims/{ours.name}", {"owner": "sdk"})
        assert not other.call("DELETE", f"volumes/{ours.name}")["purged"]
        assert not Box(other, ours.name).exists
        assert [event["found"] for event in other.events("drift.detected")] == [their_orphan]
    assert is_running(our_orphan)
    assert weaknesses(row) == [f"container.{key} is {2 << 30}" for key in ("Memory", "MemorySwap")]
