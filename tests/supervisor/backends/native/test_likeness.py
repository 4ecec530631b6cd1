"""From inside, a native run is confined as one under Docker is, or more."""

import json
import os
import subprocess

import pytest

from tests.support.likeness import PROBE, assert_alike

pytestmark = [pytest.mark.docker, pytest.mark.docker_only]


@pytest.mark.parametrize("case", ["plain", "limits", "workspace"])
def test_users_capabilities_mounts_devices_masks_limits_and_system_calls(shared, tmp_path, case):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / ".env").write_text("secret")
    spec = {
        "plain": {},
        "limits": {"memory": "200m", "cpus": 0.5, "pids": 40, "tmp": {"size": "8m", "shm": "4m", "exec": False}},
        "workspace": {"workspace": tmp_path, "mounts": [f"{tmp_path}/.git:/opt/given"]},
    }[case]
    results = [shared.run("python3", "-c", PROBE, runtime=name, timeout=120, **spec) for name in ("docker", "native")]
    assert [(each.isolation, each.stderr) for each in results] == [("docker", ""), ("native", "")]
    docker, native = (json.loads(each.stdout) for each in results)
    assert_alike(docker, native)
    assert all(os.readlink(f"/proc/self/ns/{name}") != found for name, found in native["namespaces"].items())
