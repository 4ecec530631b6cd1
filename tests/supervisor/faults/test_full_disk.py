"""A home on a disk that fills up."""

import contextlib
import os
import subprocess

import pytest

from stockade.errors import Unavailable
from stockade_supervisor.files import SPARE_DISK
from tests.support.boxes import GATED, PATIENCE, is_running, on_demand, seconds
from tests.support.drifts import weaknesses
from tests.support.needs import need
from tests.support.site import Site, docker, eventually

pytestmark = pytest.mark.docker


@pytest.fixture
def disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", f"size={2 * SPARE_DISK}", "tmpfs", tmp_path]
    need(os.geteuid() == 0 and not subprocess.run(mount).returncode, "root, to mount a small disk")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(disk):
    subprocess.run(["mount", "-o", "remount,size=16m", disk], check=True)
    with contextlib.suppress(OSError), open(disk / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


def test_commands_are_refused_while_deadlines_and_repairs_hold(disk):
    with Site(disk / "home") as site:
        box, halted = on_demand(site, **GATED), on_demand(site)
        script = "trap 'exit 0' TERM; while :; do sleep 0.2; done"
        brief = on_demand(site, ttl=14, grace=2, command=["sh", "-c", script])
        deadline, brief_agent = box.deadline, brief.container
        fill(disk)

        refused = site.exec(box.name, "touch", "/data/unrecorded")
        assert (refused.outcome, "Free some space" in refused.reason) == ("error", True)
        with pytest.raises(Unavailable, match="Cannot write"):
            box.do("extend", by="1h")
        with pytest.raises(Unavailable, match="is stopped, but"):
            halted.do("stop")
        assert not is_running(halted.container)
        for damage in (("update", "--cpus=2"), ("rm", "-f")):
            docker(*damage, box.container)
            eventually(lambda: not weaknesses(site.row(box.name)), PATIENCE, damage)
        eventually(lambda: not is_running(brief_agent) and brief.state == "expired", PATIENCE)
        assert "Free some space" in site.call("GET", "status")["problems"][0]
        assert not site.events("drift") + site.events("ttl.expired")

        (disk / "filler").unlink()
        freed = os.stat(disk).st_mtime
        brief.until("sandbox.removed")
        assert [event["type"] for event in brief.events("ttl")] == ["ttl.warning", "ttl.terminating", "ttl.expired"]
        assert seconds(brief.events("ttl.expired")[0]["time"]) <= freed + 0.1
        assert [event["kind"] for event in box.until("drift.repaired", 2)] == ["limits", "removed_agent"]
        assert site.call("GET", "status")["problems"] == []
        agent = box.container
        site.kill()
        assert (box.sh("ls /data"), box.deadline, box.container) == ("", deadline, agent)
        assert halted.state == "stopped"
