"""Native runs and the fallback under a supervisor that is not root. tests/guest has the same under systemd."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from stockade.host.engine_address import resolve_engine
from tests.support.needs import need
from tests.support.other_user import as_user
from tests.support.site import eventually, unique

pytestmark = [pytest.mark.docker, pytest.mark.docker_only]
UID = 4343
CONTROLLERS = ("memory", "cpu", "pids", "cpuacct", "cpuset")


@contextlib.contextmanager
def supervised(cgroups=(), **variables):
    """Yields a function that runs a script, and the user's folder."""
    argv, env = as_user(UID, os.stat(resolve_engine()).st_gid)
    enter = "".join(f"echo $$ >{folder}/cgroup.procs; " for folder in cgroups)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chown(folder, UID, UID)
        env = os.environ | env | {"HOME": f"{folder}/user", "XDG_CACHE_HOME": folder, "STOCKADE_HOME": f"{folder}/home"}
        env |= {"STOCKADE_METRICS": "127.0.0.1:0", **variables}

        def cli(*words):
            line = ["sh", "-ec", f'{enter}exec "$@"', "sh", *argv, *map(str, words)]
            return subprocess.run(line, env=env, cwd="/", capture_output=True, text=True, timeout=200).stdout

        try:
            yield (
                lambda script, *flags: json.loads(cli("run", "--json", *flags, "--", "sh", "-c", script)),
                Path(folder),
            )
        finally:
            cli("supervisor", "stop")


@pytest.fixture
def delegated():
    """Cgroups of v1 that belong to the user."""
    if not os.path.isdir("/sys/fs/cgroup/memory"):
        pytest.skip("On cgroup v2, systemd delegates them: see tests/guest.")
    need(os.geteuid() == 0, "root, to delegate cgroups")
    name = unique("stockade-test")
    folders = {Path("/sys/fs/cgroup", each).resolve() / name for each in CONTROLLERS}
    for folder in folders:
        folder.mkdir()
        for setting in folder.glob("cpuset.[cm][pe][um]s"):
            setting.write_text((folder.parent / setting.name).read_text())
        os.chown(folder, UID, UID)
    yield folders
    for folder in folders:
        eventually(lambda folder=folder: not (folder / "cgroup.procs").read_text())
        folder.rmdir()


def test_with_delegated_cgroups_it_has_its_limits_and_only_the_agents_rights(delegated):
    native = ("--runtime", "native")
    with supervised(delegated) as (run, folder):
        script = (
            "whoami; grep CapEff /proc/self/status; cat /etc/shadow; touch /usr/a; echo 9 >/sys/fs/cgroup/pids/pids.max"
        )
        result = run(script, *native)
        assert (result["isolation"], result["stdout"].split()) == ("native", ["agent", "CapEff:", "0" * 16]), result
        assert ("Permission denied" in result["stderr"], result["stderr"].count("Read-only")) == (True, 2)
        assert run("exec tail /dev/zero", *native, "--memory", "64m")["outcome"] == "out_of_memory"

        (workspace := folder / "work").mkdir()
        (workspace / ".git").mkdir()
        assert "root can be another user" in run("true", *native, "-w", workspace)["reason"]
        subprocess.run(["chown", "-R", f"{UID}:{UID}", workspace], check=True)
        assert run("touch made; touch .git/hook", *native, "-w", workspace)["exit_code"] == 1
        assert ((workspace / "made").stat().st_uid, os.listdir(workspace / ".git")) == (UID, [])


def test_without_cgroups_a_native_run_is_refused():
    with supervised() as (run, _):
        result = run("true", "--runtime", "native")
    assert (result["outcome"], "loginctl enable-linger" in result["reason"]) == ("error", True)


def test_without_cgroups_the_fallback_names_the_limits_alone_as_lost():
    need(shutil.which("bwrap"), "bubblewrap")
    with supervised(DOCKER_HOST="unix:///nonexistent/engine.sock") as (run, _):
        result = run("grep Seccomp: /proc/self/status")
        assert (result["isolation"], result["stdout"].split()) == ("bubblewrap", ["Seccomp:", "2"])
        assert "without the memory, CPU and PID limits." in result["warning"]
        for flag, value in (("memory", "1g"), ("cpus", "1"), ("pids", "9")):
            assert f"asked for: {flag}" in run("true", f"--{flag}", value)["reason"]
