"""What is decided of a pod without a cluster."""

import copy

import pytest

from stockade.config import Config
from stockade.plan import Container
from stockade.plan.cluster import object_name
from stockade.spec.cluster import Kubernetes
from stockade_egress.pod import layout
from stockade_supervisor.backends.kubernetes.links.mirror import Mirror
from stockade_supervisor.backends.kubernetes.meter import usage_from
from stockade_supervisor.backends.kubernetes.pods.departures import departures
from stockade_supervisor.backends.kubernetes.pods.rendering import Renderer, Shape

AGENT = Container("", "tool:1", "1000", 1 << 30, 0.5, 256, {"stockade.home": "h"})
ASKED = Renderer(Config(), Kubernetes(), ["stockade/pod-gate:1"]).pod(Shape("name", AGENT))


def changed(change):
    change((found := copy.deepcopy(ASKED))["spec"])
    return departures(ASKED, found)


def test_what_a_server_fills_in_or_spells_otherwise_is_no_departure():
    def fill(spec):
        spec |= {"dnsPolicy": "ClusterFirst", "tolerations": [{"key": "not-ready"}]}
        del spec["hostPID"], spec["containers"][0]["securityContext"]["capabilities"]["add"]
        spec["initContainers"][-1]["resources"]["limits"] = {"memory": "1Gi", "cpu": "0.5", "ephemeral-storage": "1Gi"}

    assert changed(fill) == []


@pytest.mark.parametrize(
    ("change", "path"),
    [
        (lambda spec: spec["containers"].append({"name": "mesh-proxy"}), "spec.containers"),
        (lambda spec: spec["volumes"].append({"name": "token"}), "spec.volumes"),
        (lambda spec: spec.update(hostNetwork=True), "spec.hostNetwork"),
        (
            lambda spec: spec["securityContext"].update(supplementalGroups=[0]),
            "spec.securityContext.supplementalGroups",
        ),
        (
            lambda spec: spec["initContainers"][-1]["securityContext"].update(seccompProfile={"type": "Unconfined"}),
            "spec.initContainers[agent].securityContext.seccompProfile.type",
        ),
        (
            lambda spec: spec["initContainers"][-1]["securityContext"].update(runAsUser=65532),
            "spec.initContainers[agent].securityContext.runAsUser",
        ),
    ],
)
def test_what_a_webhook_changes_is_one(change, path):
    assert changed(change) == [path]


def test_names_that_differ_stay_apart():
    assert len({object_name("h", name, "agent") for name in ("a_b", "a-b", "a__b", "a-_b", "a_-b")}) == 5


def test_usage_under_cgroup_v2():
    files = {"cpu.stat": "usage_usec 1500000\nuser_usec 1\n", "memory.current": "9000\n", "pids.current": "3\n"}
    usage = usage_from(files | {"memory.stat": "anon 5\ninactive_file 1000\n"})
    assert (usage.cpu_seconds, usage.memory_bytes, usage.pids) == (1.5, 8000, 3)


def test_decisions_that_come_again_in_the_log_are_kept_once(tmp_path):
    first, second = (f"{number:020}.jsonl" for number in (1, 2))
    mirror = Mirror(tmp_path)
    mirror.add(first, 0, b"a\n")
    mirror.add(second, 0, b"b\nc")
    (tmp_path / first).unlink()
    lines = [f"{first} a", f"{second} b", f"{second} cd", "../outside e"]
    mirror.add_log("".join(f"{layout.SPOOL_LINE}{line}\n" for line in lines).encode())
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {second: "b\ncd\n"}
    assert not (tmp_path.parent / "outside").exists()
