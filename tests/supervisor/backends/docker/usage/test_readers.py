"""Cgroup files of both versions, laid out as the kernel does, and walks of a volume."""

import math
import os
import subprocess
import tracemalloc

import pytest

from stockade.plan import Container
from stockade_supervisor.backends.cgroup_limits import Limits
from stockade_supervisor.backends.docker.usage import disks
from stockade_supervisor.backends.docker.usage.cgroups import Cgroup, Reading

ID = "c0ffee" * 8
V1 = {
    "proc/7/cgroup": f"8:pids:/docker/{ID}\n4:memory:/outer/docker/{ID}\n2:cpu,cpuacct:/docker/{ID}\n0::/docker/{ID}\n",
    "proc/self/mountinfo": "1 0 0:1 / {root}/pids rw shared:4 - cgroup cgroup rw,pids\n"
    "2 0 0:2 /outer {root}/memory rw - cgroup cgroup rw,memory\n"
    "3 0 0:3 / {root}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n4 0 0:4 / {root}/unified rw - cgroup2 cgroup2 rw\n",
    f"cpu/docker/{ID}/cpuacct.usage": "2500000000\n",
    f"memory/docker/{ID}/memory.usage_in_bytes": "9000\n",
    f"memory/docker/{ID}/memory.stat": "inactive_file 1\ntotal_inactive_file 1000\n",
    f"pids/docker/{ID}/pids.current": "3\n",
    f"cpu/docker/{ID}/cpu.cfs_quota_us": "50000\n",
    f"cpu/docker/{ID}/cpu.cfs_period_us": "100000\n",
    f"memory/docker/{ID}/memory.limit_in_bytes": "65536\n",
    f"memory/docker/{ID}/memory.memsw.limit_in_bytes": "9223372036854771712\n",
    f"pids/docker/{ID}/pids.max": "9\n",
}
SCOPE = f"system.slice/docker-{ID}.scope"
V2 = {
    "proc/7/cgroup": f"0::/{SCOPE}\n",
    "proc/self/mountinfo": "9 0 8:1 / / rw - ext4 /dev/sda1 rw\n1 0 0:1 / {root} rw - cgroup2 cgroup2 rw,nsdelegate\n",
    f"{SCOPE}/cpu.stat": "usage_usec 2500000\nuser_usec 5\n",
    f"{SCOPE}/memory.current": "9000\n",
    f"{SCOPE}/memory.stat": "anon 7\ninactive_file 1000\n",
    f"{SCOPE}/pids.current": "3\n",
    f"{SCOPE}/cpu.max": "50000 100000\n",
    f"{SCOPE}/memory.max": "65536\n",
    f"{SCOPE}/memory.swap.max": "max\n",
    f"{SCOPE}/pids.max": "9\n",
}


@pytest.mark.parametrize("files", [V1, V2], ids=["v1", "v2"])
def test_cgroups(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(root=tmp_path))
    cgroup = Cgroup.of(7, ID, tmp_path / "proc")
    assert cgroup.read() == Reading(2.5, 8000, 3)
    assert Cgroup.of(7, "another container", tmp_path / "proc") is None
    assert Cgroup.of(8, ID, tmp_path / "proc") is None
    os.unlink(f"{cgroup.pids}/pids.current")
    assert cgroup.read() is None
    assert cgroup.limits() == Limits(memory=65536, swap=math.inf, cpus=0.5, pids=9)
    os.unlink(f"{cgroup.pids}/pids.max")
    planned = Container("a", "image", "1000:1000", memory=65536 + 100, cpus=0.5, pids=256, labels={})
    assert cgroup.limits().keeps(planned) == {"memory": True, "swap": False, "cpus": True}


def test_a_walk_agrees_with_du_and_follows_no_link(tmp_path):
    volume = tmp_path / "volume"
    (volume / "a").mkdir(parents=True)
    (tmp_path / "outside").write_bytes(os.urandom(1 << 20))
    (volume / "a/file").write_bytes(os.urandom(100_000))
    (volume / "twin").hardlink_to(volume / "a/file")
    (volume / "link").symlink_to(tmp_path)
    du = int(subprocess.check_output(["du", "-sB1", volume]).split()[0])
    assert disks.folder_bytes(str(volume)) == du - volume.stat().st_blocks * 512


def test_a_walk_remembers_no_plain_file(tmp_path):
    for number in range(2000):
        (tmp_path / str(number)).touch()
    tracemalloc.start()
    try:
        assert disks.folder_bytes(str(tmp_path)) == 0
        assert tracemalloc.get_traced_memory()[1] < 50_000
    finally:
        tracemalloc.stop()


def test_what_cannot_be_walked_whole_has_no_size(tmp_path):
    assert disks.folder_bytes(str(tmp_path / "missing")) is None
    tmp_path.joinpath(*"abc").mkdir(parents=True)
    assert disks.folder_bytes(str(tmp_path), most_entries=2) is None
    tmp_path.joinpath(*"d" * (disks.DEEPEST + 2)).mkdir(parents=True)
    assert disks.folder_bytes(str(tmp_path)) is None
