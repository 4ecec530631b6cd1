"""The platform is the one that `scripts/test-platforms` promises. Only that script runs this file."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.site import Site, docker, inspect, unique

pytestmark = pytest.mark.docker

SETTINGS = json.loads(Path(__file__).with_name("daemon.json").read_text())


def test_the_engine_has_its_version_and_the_containerd_store():
    info = json.loads(docker("info", "--format={{json .}}"))
    assert info["ServerVersion"].startswith(f"{os.environ['PLATFORM_ENGINE']}.")
    assert ["driver-type", "io.containerd.snapshotter.v1"] in info["DriverStatus"]


def test_the_engine_refuses_what_docker_29_refuses():
    def ask(version):
        env = os.environ | {"DOCKER_API_VERSION": version}
        return subprocess.run(["docker", "ps"], env=env, capture_output=True, text=True)

    assert "too old" in ask("1.43").stderr
    assert ask("1.44").returncode == 0


def test_the_engines_defaults_reach_what_others_make():
    name = unique()
    docker("network", "create", "--ipv6=false", "--opt=com.docker.network.enable_ipv6=false", name)
    try:
        assert inspect(name, "network")["Options"]["com.docker.network.driver.mtu"] == "1400"
        assert docker("run", f"--name={name}", "--network=none", "stockade/agent", "sh", "-c", "ulimit -n") == "1024"
        assert inspect(name)["HostConfig"]["LogConfig"]["Config"] == SETTINGS["log-opts"]
    finally:
        docker("rm", "-f", name)
        docker("network", "rm", name)


def test_the_tests_and_the_supervisor_run_on_a_new_python_of_conda_forge(tmp_path):
    assert "conda-forge" in sys.version and sys.version_info >= (3, 14)
    with Site(tmp_path) as site:
        assert site.cli("run", "--", "true").returncode == 0
        assert site.supervisor().exe() == os.path.realpath(sys.executable)
