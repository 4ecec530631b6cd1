"""Native runs on cgroup v2, where systemd must delegate the cgroups: to root's unit, and to a user who is logged in."""

import json
import shlex

import pytest

from tests.guest.boxes import LIMIT_FILES
from tests.guest.machine import Login
from tests.support.likeness import PROBE, assert_alike

RUN = "stockade run --runtime native --timeout 10m"
CGROUPS = "find /sys/fs/cgroup -type d -regex '.*/stockade-[^/]*'"


@pytest.fixture(scope="module", params=["root", "member"])
def login(request, root):
    if request.param == "root":
        yield root
        return
    root.sh("loginctl enable-linger member")
    yield (member := Login(root.machine, "member"))
    member.sh("stockade supervisor stop")
    root.sh("loginctl disable-linger member")


def test_limits_hold_also_after_systemd_has_reloaded(root, login):
    line = f"{RUN} --memory 64m --cpus 0.5 --pids 40 --json -- sh -c"
    for _ in range(2):
        result = login.json(f"{line} {shlex.quote(LIMIT_FILES)}")
        assert (result["isolation"], result["stdout"].split()) == (
            "native",
            [str(64 << 20), "0", "40", "50000", "100000"],
        )
        # A spare is waiting by now.
        root.sh("systemctl daemon-reload; systemctl --user --machine member@ daemon-reload || true")
    assert login.json(f"{line} 'exec tail /dev/zero' || true")["outcome"] == "out_of_memory"


def test_it_is_confined_as_a_run_under_docker_is(root):
    lines = (f"stockade run --runtime {name} --timeout 10m -i -- python3 -" for name in ("docker", "native"))
    assert_alike(*(json.loads(root.sh(line, PROBE)) for line in lines))
    assert root.sh(f"{RUN} -- cat /proc/self/attr/current") == "docker-default (enforce)"


def test_a_killed_supervisor_leaves_no_process_and_no_cgroup(root, login):
    login.sh(f"{RUN} -- sleep 54321 >/dev/null 2>&1 </dev/null &")
    root.until("pgrep -fx 'sleep 54321'")
    assert root.sh(CGROUPS)
    login.sh(f"kill -9 {login.json('stockade supervisor status --json')['pid']}")
    root.until(f"! pgrep -fx 'sleep 54321' && test -z \"$({CGROUPS})\"")
    root.until("test -S $STOCKADE_HOME/supervisor.sock && stockade supervisor status")
