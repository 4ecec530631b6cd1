"""`python -m demo` shows what it promises, and leaves nothing behind."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import need
from tests.support.site import docker

ROOT = Path(__file__).parents[2]


@pytest.fixture
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


def start(scratch, **env):
    env = os.environ | {"TMPDIR": str(scratch), **env}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen([sys.executable, "-m", "demo"], cwd=ROOT, env=env, text=True, **pipes)


def leftovers(output, scratch):
    name = re.search(r"stockade up (\S+)", output)[1]
    kinds = (["ps", "--all"], ["network", "ls"], ["volume", "ls"])
    found = [line for kind in kinds for line in docker(*kind, "--quiet", f"--filter=name=-{name}-").split()]
    return found + list(scratch.glob("stockade-demo-*"))


@pytest.mark.docker
def test_with_docker(scratch):
    with start(scratch) as demo:
        output = demo.stdout.read()
    assert demo.returncode == 0, output
    for shown in (
        "hello from origin.test",
        "not_allowed",
        "checks hold",
        "expired",
        "stockade_ttl_expirations_total 1",
    ):
        assert shown in output
    assert leftovers(output, scratch) == []


@pytest.mark.docker
def test_ctrl_c_during_up_cleans_up(scratch):
    with start(scratch) as demo:
        output = ""
        while "Creating container" not in output and (line := demo.stdout.readline()):
            output += line
        demo.send_signal(signal.SIGINT)
        output += demo.stdout.read()
    assert demo.returncode == 130, output
    assert leftovers(output, scratch) == []


@pytest.mark.slow
def test_without_docker(scratch):
    need(shutil.which("bwrap"), "bubblewrap")
    with start(scratch, DOCKER_HOST=f"unix://{scratch}/none.sock") as demo:
        output = demo.stdout.read()
    assert demo.returncode == 0, output
    assert "under bubblewrap" in output
    assert "What needs Docker" in output
    assert not list(scratch.glob("stockade-demo-*"))


@pytest.mark.slow
def test_a_wrong_outcome_fails_it(scratch):
    with start(scratch, PATH=str(scratch), DOCKER_HOST=f"unix://{scratch}/none.sock") as demo:
        output = demo.stdout.read()
    assert demo.returncode == 1, output
    assert "The demo failed" in output
