"""Plain `pulumi`, with the same component and no plugin for Kubernetes."""

import json
import shutil

import pytest
import yaml

from tests.support import cluster
from tests.support.boxes import Box
from tests.support.deployments import CHECKOUT, pulumi
from tests.support.pods import ORIGIN_URL, TO_ORIGIN, uid_of

pytestmark = pytest.mark.timeout(600)
SANDBOXES = {
    "scratch": {"ttl": "1h"},
    "coder": {"ttl": "2h", "pass_env": ["MODEL"], "egress": {"allow": ["pypi.test"]}},
    "fetcher": {"ttl": "1h", "command": ["sleep", "3000"], "limits": {"memory": "256m", "cpus": 0.5}, **TO_ORIGIN},
}
NO_CHANGES = ("preview", "--refresh", "--expect-no-changes")


def test_three_sandboxes_from_preview_to_destroy(site, tmp_path, monkeypatch):
    shutil.copytree(CHECKOUT / "infra", tmp_path / "infra", ignore=shutil.ignore_patterns("stockade_infra"))
    project = yaml.safe_load((CHECKOUT / "Pulumi.yaml").read_text())
    project["config"]["stockade:sandboxes"]["value"] = SANDBOXES
    (tmp_path / "Pulumi.yaml").write_text(yaml.safe_dump(project))
    monkeypatch.setenv("MODEL", "first")
    scratch, coder, fetcher = boxes = [Box(site, name) for name in SANDBOXES]

    pulumi(tmp_path, "preview")
    assert not cluster.objects(site.home.id)
    pulumi(tmp_path, "up", "--yes", "--skip-preview")
    exported = json.loads(pulumi(tmp_path, "stack", "output", "--json").stdout)["sandboxes"]
    for box in boxes:
        assert (box.state, exported[box.name]["container"]) == ("running", box.container)
        assert exported[box.name]["volume"] == box.volume
    assert "client" in fetcher.sh(f"curl -fsS {ORIGIN_URL}")
    site.stop()
    pulumi(tmp_path, *NO_CHANGES)
    pulumi(tmp_path, "up", "--yes", "--expect-no-changes")

    # Rules change under a running agent. A variable needs a new pod.
    pods = list(map(uid_of, boxes))
    coder.sh("echo kept >/data/file")
    pulumi(tmp_path, "config", "rm", "--path", "stockade:sandboxes.fetcher.egress")
    pulumi(tmp_path, "up", "--yes", "--skip-preview", MODEL="second")
    assert [uid_of(box) == uid for box, uid in zip(boxes, pods, strict=True)] == [True, False, True]
    assert coder.sh("cat /data/file; echo $MODEL") == "kept\nsecond"
    assert "not_allowed" in fetcher.sh(f"curl -sS {ORIGIN_URL}")
    assert not site.events("drift.detected")

    pulumi(tmp_path, "destroy", "--yes", "--skip-preview")
    assert not scratch.exists
    assert [each["kind"] for each in cluster.objects(site.home.id)] == ["PersistentVolumeClaim"] * 3
