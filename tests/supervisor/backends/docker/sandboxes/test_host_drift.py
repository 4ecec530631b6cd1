"""Drift that Docker does not show: cgroup files that were rewritten, and keys that were deleted from memory."""

import os
import shutil
from pathlib import Path

import pytest

from stockade_egress import contract
from stockade_supervisor.backends.docker.usage.cgroups import Cgroup
from tests.support.boxes import is_running, on_demand
from tests.support.needs import need
from tests.support.site import docker, inspect

pytestmark = pytest.mark.docker
ROUTE = {"upstream": "https://api.test", "header": "X-Key: {secret}", "secret_env": "API_KEY", "url_env": "API_URL"}


def cgroup_of(container):
    facts = inspect(container)
    found = Cgroup.of(facts["State"]["Pid"], facts["Id"])
    need(found and os.access(f"{found.pids}/pids.max", os.W_OK), "write access to the engine's cgroups")
    return found


def test_limits_that_the_kernel_has_lost_are_mended_in_place(site):
    site.configure(sweep_interval="0.5s")
    box = on_demand(site, limits={"memory": 100_000_001, "cpus": 0.333})
    agent, gate, started = cgroup_of(box.container), cgroup_of(box.gate), inspect(box.container)["State"]["StartedAt"]
    before = agent.limits(), gate.limits()
    assert site.call("POST", f"sandboxes/{box.name}/verify")["ok"]
    site.stop()

    if agent.unified:
        lifted = {f"{agent.memory}/memory.swap.max": "max", f"{agent.cpu}/cpu.max": "max"}
    else:
        lifted = {f"{agent.memory}/memory.memsw.limit_in_bytes": "-1", f"{agent.scheduler}/cpu.cfs_quota_us": "-1"}
    for file, text in (lifted | {f"{gate.pids}/pids.max": "9999"}).items():
        Path(file).write_text(text)

    box.until("drift.repaired", 3, kind="limits")
    found = [(event["field"], event["expected"], event["found"]) for event in box.events("drift.detected")]
    assert sorted(found) == [
        ("agent.cpus", 0.333, "unlimited"),
        ("agent.swap", 0, "unlimited"),
        ("gate.pids", 128, 9999),
    ]
    assert (agent.limits(), gate.limits()) == before
    assert inspect(box.container)["State"]["StartedAt"] == started


def keys_in_gate(box):
    return docker("exec", box.gate, "cat", f"{contract.SECRETS_DIR}/{contract.SECRETS_FILE}", check=False)


def test_keys_that_are_deleted_with_no_supervisor_quarantine_only_who_needs_them(site, monkeypatch):
    keyed = on_demand(site, credentials=[ROUTE], secrets={"API_KEY": "first-key"})
    plain = on_demand(site, pass_env=["MODEL"], passed={"MODEL": "small-model"})
    site.stop()
    shutil.rmtree(f"/dev/shm/stockade-{site.home.id}")

    rows = {row["name"]: row for row in site.call("GET", "sandboxes")}
    assert (rows[keyed.name]["state"], rows[plain.name]["state"]) == ("quarantined", "running")
    assert f"Set API_KEY, and run `stockade start {keyed.name}`" in rows[keyed.name]["cause"]
    assert not is_running(keyed.container)
    assert plain.sh("echo $MODEL") == "small-model"
    assert plain.events("drift.detected") == []

    monkeypatch.setenv("API_KEY", "second-key")
    site.cli("start", keyed.name, check=True)
    assert "second-key" in keys_in_gate(keyed)


@pytest.mark.parametrize("put_back", [False, True], ids=["deleted", "replaced by a copy"])
def test_a_supervisor_that_knows_the_keys_gives_them_to_the_gate_again(site, tmp_path, put_back):
    site.configure(sweep_interval="0.5s")
    box = on_demand(site, credentials=[ROUTE], secrets={"API_KEY": "first-key"})
    deadline, vault, supervisor = box.deadline, Path(f"/dev/shm/stockade-{site.home.id}"), site.supervisor()
    supervisor.suspend()
    try:
        shutil.copytree(vault, tmp_path / "copy")
        shutil.rmtree(vault)
        if put_back:
            shutil.copytree(tmp_path / "copy", vault)
    finally:
        supervisor.resume()

    box.until("drift.repaired", kind="lost_keys")
    assert "first-key" in keys_in_gate(box)
    assert (box.state, box.deadline, box.sh("echo up")) == ("running", deadline, "up")
    assert not any(b"first-key" in file.read_bytes() for file in site.home.path.rglob("*") if file.is_file())
