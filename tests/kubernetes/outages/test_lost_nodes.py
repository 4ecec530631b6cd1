"""A node is cut off while its containers run on, or is set up wrongly."""

from pathlib import Path

import pytest

import stockade
from tests.support import cluster
from tests.support.boxes import on_demand
from tests.support.commands import nap, sleepers
from tests.support.pods import node_of, on_node, pod_of, site_with
from tests.support.site import eventually


def test_its_sandbox_says_so_and_is_not_started_until_the_node_is_back(site):
    box = on_demand(site, command=["sleep", long := nap()])
    box.sh("echo kept >/data/file")
    node, (first,) = node_of(box), sleepers(long)
    with cluster.node_cut(node):
        box.until("sandbox.quarantined")
        assert f"Its node {node} is lost" in box.cause
        assert box.events("drift.detected")[0]["kind"] == "lost_node"
        with pytest.raises(stockade.Conflict, match=f"node {node} is lost"):
            box.do("start")
        assert sleepers(long) == [first]
    eventually(lambda: not (sleepers(long) or pod_of(box)), 60)
    box.do("start")
    assert (box.sh("cat /data/file"), len(sleepers(long))) == ("kept", 1)


def test_a_pod_that_is_deleted_by_force_gets_no_twin_on_another_node(tmp_path):
    with site_with(tmp_path, schedule_timeout=2) as site:
        box = on_demand(site, command=["sleep", long := nap()])
        node, (first,), before = node_of(box), sleepers(long), pod_of(box)["metadata"]["uid"]
        with cluster.node_cut(node):
            cluster.kubectl("delete", "pod", box.container, "--force")
            twin = eventually(lambda: (pod := pod_of(box)) and pod["metadata"]["uid"] != before and pod, 90)
            # The test's volumes would keep it there too, but those of a real cluster can move.
            (terms,) = twin["spec"]["affinity"]["nodeAffinity"].values()
            assert terms["nodeSelectorTerms"][0]["matchFields"][0]["values"] == [node]
            assert sleepers(long) == [first]
        eventually(lambda: not first.is_running(), 90)
        assert len(sleepers(long)) <= 1


def test_a_node_without_a_pid_limit_is_refused(tmp_path):
    settings = Path(cluster.FOLDER, "n2/kubelet.yaml")
    text = settings.read_text()
    try:
        with cluster.kubelet_stopped("n2"):
            settings.write_text(text.replace("podPidsLimit: 256", "podPidsLimit: -1"))
        with site_with(tmp_path, **on_node("n2")) as site:
            with pytest.raises(stockade.Refused, match=r"n2 does not limit a pod's processes.*podPidsLimit"):
                site.create()
            assert "podPidsLimit" in site.run("true").reason
    finally:
        with cluster.kubelet_stopped("n2"):
            settings.write_text(text)
