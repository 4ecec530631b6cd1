"""`stockade verify` on live sandboxes."""

import json
import os
import shutil
import subprocess
import tarfile

import pytest

from stockade_supervisor.backends.docker.storage import quota
from tests.support.needs import need
from tests.support.site import docker, eventually, inspect, unique

pytestmark = pytest.mark.docker

# Takes every process that the limit leaves, and stops or kills whatever else it sees.
HOSTILE = """
import contextlib, os, time
with contextlib.suppress(OSError):
    while os.fork():
        pass
    time.sleep(3600)
children = set(open(f"/proc/self/task/{os.getpid()}/children").read().split())
print("full", flush=True)
while True:
    for pid in set(filter(str.isdigit, os.listdir("/proc"))) - children - {str(os.getpid())}:
        with contextlib.suppress(OSError):
            os.kill(int(pid), 19)
    time.sleep(0.01)
"""


@pytest.fixture(scope="module", autouse=True)
def report_only(shared):
    shared.configure(drift="report")


@pytest.fixture(scope="module")
def row(shared):
    return shared.create(egress={"allow": ["origin.test"]}, idle_timeout="30m")


def verified(site, name):
    done = site.cli("verify", name, "--json")
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    return report


def failing(report):
    return [check["name"] for check in report["checks"] if not check["ok"]]


def test_a_sound_sandbox_passes_and_is_left_as_it_was(shared, row):
    name, folder = row["name"], shared.home.path / "gates" / row["name"]

    def traces():
        return {file: file.stat().st_mtime_ns for file in (folder / "used", folder / "spool/activity") if file.exists()}

    before = traces()
    done = shared.cli("verify", name, env=os.environ | {"COLUMNS": "80"})
    assert done.returncode == 0, done.stdout
    assert done.stdout.endswith(f"{name}: all 19 checks hold.\n")
    assert max(map(len, done.stdout.splitlines())) < 80
    eventually(lambda: not shared.objects(role="helper"))
    assert traces() == before
    assert not any(file.stat().st_size for file in folder.glob("spool/*.jsonl"))
    assert not [event for event in shared.events(sandbox=name) if event["type"].startswith(("drift", "egress"))]
    assert [event["ok"] for event in shared.events("sandbox.verified", sandbox=name)] == [True]


def test_drift_fails_with_what_was_found(shared, row):
    docker("update", "--pids-limit=999", row["container"])
    try:
        assert failing(verified(shared, row["name"])) == ["configuration", "pid_limit"]
        done = shared.cli("verify", row["name"])
    finally:
        docker("update", "--pids-limit=256", row["container"])
    assert done.returncode == 1
    assert "FAIL  pid_limit          999, not 256 processes" in done.stdout
    assert done.stdout.endswith("is NOT verified: 2 failed.\n")


def test_a_hostile_agent_at_its_pid_limit_cannot_hinder_it(shared):
    row = shared.create(command=["python3", "-c", HOSTILE], limits={"pids": 32})
    eventually(lambda: "full" in docker("logs", row["container"]))
    assert failing(verified(shared, row["name"])) == []
    shared.call("POST", f"sandboxes/{row['name']}/stop")
    assert failing(verified(shared, row["name"])) == ["running"]


def test_an_image_with_one_program_and_no_shell(shared, tmp_path):
    sleep, image = shutil.which("sleep"), unique("bare")
    libraries = [word for word in subprocess.check_output(["ldd", sleep], text=True).split() if word.startswith("/")]
    with tarfile.open(tmp_path / "root.tar", "w", dereference=True) as archive:
        for path in (sleep, *libraries):
            archive.add(path)
    docker("import", "--change=VOLUME /cache", tmp_path / "root.tar", image)
    try:
        row = shared.create(image=image, command=[sleep, "3600"])
        assert failing(verified(shared, row["name"])) == []
        assert inspect(row["container"])["Config"]["Cmd"] == [sleep, "3600"]
    finally:
        docker("rmi", "-f", image, check=False)


def test_a_quota_is_checked_where_there_is_one(shared):
    need(quota.obstacle() is None, "a host that can apply quotas")
    report = verified(shared, shared.create(limits={"disk": "64m"})["name"])
    assert report["ok"]
    assert "disk_limit" in [check["name"] for check in report["checks"]]


def test_an_unknown_sandbox(shared):
    done = shared.cli("verify", "nobody")
    assert (done.returncode, done.stdout) == (1, "")
    assert "no sandbox named nobody" in done.stderr
