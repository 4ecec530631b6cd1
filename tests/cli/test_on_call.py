"""`ls`, `top`, `inspect` and the metrics of one real sandbox, from its start until after its removal."""

import json
import os
from datetime import datetime

import pytest

from tests.support.prometheus import Scrape, get, metrics_url
from tests.support.site import docker, eventually, inspect

pytestmark = pytest.mark.docker
HOG = """
open("/data/file", "wb").write(b"x" * 3_000_000)
held = b"x" * 50_000_000
while True: pass
"""


def report(site, *args):
    return json.loads(site.cli(*args, "--json", check=True).stdout)


def test_a_sandbox_from_start_to_removal(site):
    secret = os.urandom(12).hex()
    box = site.create(
        command=["python3", "-c", HOG],
        limits={"cpus": 0.2},
        egress={"allow": ["allowed.test"]},
        pass_env=["MODEL"],
        passed={"MODEL": secret},
    )
    name = box["name"]
    (row,) = report(site, "ls")
    assert row["state"] == "running" and row["ports"] == [] and datetime.fromisoformat(row["expires_at"]).tzinfo
    assert inspect(row["container"]) and inspect(row["gate"])
    assert inspect(row["network"], "network") and inspect(row["volume"], "volume")
    assert site.cli("ls").stdout.splitlines()[1].split()[:2] == [name, "running"]

    site.exec(name, "curl", "-s", f"https://{secret}.test")
    site.exec(name, "rm", "-rf", "/", secret)
    site.call("POST", f"sandboxes/{name}/extend", {"by": "5m", "reason": f"needs {secret}"})
    docker("update", "--pids-limit", 999, box["container"])
    eventually(lambda: site.events("drift.repaired"))

    eventually(lambda: (Scrape(site)("sandbox_memory_bytes", sandbox=name) or 0) > 50e6)
    top = report(site, "top")
    (usage,) = top["sandboxes"]
    assert 0 < usage["cores"] < 0.5 and 50e6 < usage["memory_bytes"] < 200e6 and usage["pids"] >= 1
    assert [event["type"] for event in top["blocks"]] == ["egress.denied", "policy.blocked"]
    assert "/1g" in site.cli("top").stdout
    if os.access(inspect(row["volume"], "volume")["Mountpoint"], os.R_OK):
        eventually(lambda: (Scrape(site)("sandbox_disk_bytes", sandbox=name) or 0) >= 3e6, 120)
    assert get(metrics_url(site).replace("metrics", "readyz"))[0] == 200

    docker("kill", box["container"])
    eventually(lambda: site.events("sandbox.exited"))
    assert Scrape(site)("sandbox_memory_bytes") is None
    site.cli("down", name, check=True)
    assert name not in Scrape(site).text and report(site, "ls") == []

    story = report(site, "inspect", name)
    assert story["state"] == "removed" and story["spec"]["egress"]["allow"]
    assert (story["ending"]["type"], story["ending"]["exit_code"]) == ("sandbox.exited", 137)
    assert [(each["seconds"], each["reason"]) for each in story["extensions"]] == [(300, "needs [masked]")]
    assert [(each["host"], each["reason"]) for each in story["hosts"]] == [("[masked].test", "not_allowed")]
    text = site.cli("inspect", name, check=True).stdout
    assert f"by {story['extensions'][0]['actor']}  +5m" in text and "limits: agent.pids was 999" in text
    site.stop()
    assert not any(secret.encode() in file.read_bytes() for file in site.home.path.glob("journal.db*"))
    unknown = site.cli("inspect", "never-was")
    assert unknown.returncode == 1 and "stockade ls" in unknown.stderr
