"""Hard disk quotas. These tests touch only loop devices whose files are their own."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from stockade.errors import Refused
from stockade.host.home import Home
from stockade_supervisor.backends.docker.storage import quota
from tests.support.boxes import PATIENCE, Declared, declared, is_running, on_demand
from tests.support.needs import need
from tests.support.site import docker, eventually

LIMITS = {"disk": "32m"}


def devices(folder):
    """The loop devices that hold files in the folder, by the file's stem."""
    found = {}
    for note in Path("/sys/block").glob("loop*/loop/backing_file"):
        with contextlib.suppress(OSError):
            if (file := Path(note.read_text().strip())).is_relative_to(folder):
                found[file.stem] = note.parts[3]
    return found


@pytest.fixture
def rooted(site):
    need(not quota.obstacle(), f"loop devices ({quota.obstacle()})")
    return site


def test_a_quota_that_cannot_be_applied_is_refused_with_the_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(Refused, match="runs as root"):
        quota.check(Home(tmp_path), "box", 1 << 30)


@pytest.mark.docker
def test_the_quota_is_hard_and_follows_its_data_to_other_devices(rooted):
    folder = rooted.home.path
    first = declared(rooted, limits=LIMITS)
    assert first.sh("ls -A /data; echo first > /data/whose") == ""
    assert "No space left" in rooted.exec(first.name, "dd", "if=/dev/zero", "of=/data/big", "bs=1M", "count=64").stderr
    assert 16 << 20 < int(first.sh("stat -c %s /data/big")) <= 32 << 20
    first.do("stop")
    eventually(lambda: not devices(folder), PATIENCE)

    # The lowest free device goes to the next sandbox, and that is the one that the first has just had.
    second = on_demand(rooted, limits=LIMITS)
    second.sh("echo second > /data/whose")
    first.do("start")
    assert len(set(devices(folder).values())) == 2
    docker("rm", "-f", first.container)
    first.until("drift.repaired", kind="removed_agent")
    assert (first.sh("cat /data/whose"), second.sh("cat /data/whose")) == ("first", "second")

    for limits, why in (({"disk": "64m"}, "has a quota of 32m"), ({}, "with a quota")):
        with pytest.raises(Refused, match=why):
            first.lease(limits=limits)
    first.remove()
    second.remove()
    eventually(lambda: not devices(folder), PATIENCE)
    assert [file.stem for file in (folder / "quotas").iterdir()] == [first.name]
    assert rooted.call("DELETE", f"volumes/{first.name}")["purged"]
    assert not list((folder / "quotas").iterdir())


@pytest.mark.docker
def test_a_killed_supervisor_leaves_no_way_to_a_reused_device(rooted):
    box = Declared(rooted, limits=LIMITS).create()
    row, link = rooted.row(box.name), Path(f"/dev/shm/stockade-{rooted.home.id}/{box.name}/quota")
    assert link.is_block_device()
    rooted.kill()
    assert link.is_symlink()
    assert not link.exists()
    eventually(lambda: not devices(rooted.home.path), PATIENCE)

    box.lease()
    box.sh("echo data > /data/kept")
    box.do("stop")
    # What a supervisor leaves that is killed between attaching a device and marking it to be freed.
    file = quota.backing_file(rooted.home, box.name)
    eventually(lambda: not devices(rooted.home.path), PATIENCE)
    subprocess.run(["losetup", "--find", file], check=True)
    box.remove()
    rooted.call("DELETE", f"volumes/{box.name}")
    eventually(lambda: not devices(rooted.home.path), PATIENCE)
    assert not is_running(row["container"])


@pytest.mark.docker
def test_a_lost_quota_file_is_a_lost_volume(rooted):
    box = on_demand(rooted, limits=LIMITS)
    box.do("stop")
    file = quota.backing_file(rooted.home, box.name)
    file.unlink()
    rooted.stop()
    box.until("drift.quarantined", kind="lost_volume")
    assert not file.exists()
