"""A sandbox's life on a cluster: its data, its limits, its drift, and the supervisor's absence."""

import contextlib
import errno
import json
import shlex
import shutil
import time
from pathlib import Path

import pytest

import stockade
from tests.support import cluster
from tests.support.boxes import Box, on_demand
from tests.support.commands import nap, sleepers
from tests.support.deployments import up
from tests.support.pods import ORIGIN_URL, TO_ORIGIN, pod_of, site_with, uid_of
from tests.support.site import eventually, unique


@pytest.fixture(scope="module")
def box(shared):
    return on_demand(shared, labels={"team": "a", "not valid there": "x y"})


def test_pod_and_claim_have_dockers_labels(shared, box):
    own = {"stockade.home": shared.home.id, "stockade.sandbox": box.name}
    assert (own | {"stockade.role": "agent", "team": "a"}).items() <= pod_of(box)["metadata"]["labels"].items()
    assert cluster.kubectl_json("get", "pvc", box.volume)["metadata"]["labels"] == own | {"stockade.role": "data"}


def test_the_agent_can_neither_touch_its_first_process_nor_write_outside_its_folders(box):
    script = """
        kill -STOP 1; kill -KILL 1
        for path in /proc/1/mem /proc/1/fd/3 /run/stockade/pod/orders /run/stockade/pod/x /etc/hosts /etc/x \
            /dev/termination-log /run/stockade/pod/closed/termination-log; do
            (: >>$path) 2>/dev/null && echo $path
        done; whoami; env | grep KUBERNETES; ls /var/run/secrets 2>/dev/null; true
    """
    assert box.sh(script) == "agent"


@pytest.mark.parametrize(
    "change",
    [
        "renice -n 19 -p $PID",
        "renice -n 19 -g $PID",
        "chrt --idle -p 0 $PID",
        "taskset -p 1 $PID",
        'python3 -c "import resource; resource.prlimit($PID, resource.RLIMIT_NOFILE, (99, 99))"',
        'python3 -c "import os; os.sched_setscheduler($PID, os.SCHED_IDLE, os.sched_param(0))"',
        'python3 -c "import os; os.sched_setparam($PID, os.sched_param(0))"',
    ],
)
def test_the_agent_may_slow_its_own_processes_but_not_its_first(box, change):
    assert box.sh(f"setsid -w sh -c {shlex.quote(f'PID=$$; {change} >/dev/null; echo $?')}") == "0"
    assert "Operation not permitted" in box.sh(f"PID=1; {change} 2>&1; true")


def test_nor_by_its_user_or_group_or_a_number_that_the_kernel_shortens(box):
    script = """if True:
        import ctypes, os, platform
        libc, call = ctypes.CDLL(None, use_errno=True), {"x86_64": 141, "aarch64": 140}[platform.machine()]
        for which, who in (os.PRIO_USER, 0), (os.PRIO_USER, 1000), (os.PRIO_PGRP, 0), (os.PRIO_PROCESS, 1 << 32 | 1):
            print(libc.syscall(*map(ctypes.c_long, (call, which, who, 19))), ctypes.get_errno())
        print(os.getpriority(os.PRIO_PROCESS, 1))
    """
    assert box.sh(f"python3 -c {shlex.quote(script)}").splitlines() == [*[f"-1 {errno.EPERM}"] * 4, "0"]


@pytest.mark.parametrize("limit", ["nofile=0:0", "nofile=9:9", "as=1:1", "stack=1:1"])
def test_an_agent_that_tries_to_cripple_its_first_process_gains_no_time(shared, limit):
    box = on_demand(shared, command=["sleep", long := nap()], grace=0)
    shared.exec(box.name, "sh", "-c", f"prlimit --pid 1 --{limit}; exec sleep {long}", timeout=1)
    eventually(lambda: len(sleepers(long)) < 2, what="the command is ended")
    with contextlib.suppress(stockade.StockadeError):
        box.do("stop")
    assert not sleepers(long)


def test_orphans_are_collected(box):
    zombies = "for n in $(seq 600); do (true &); sleep 0.002; done; sleep 0.3; ps -e -o stat | grep -c Z; true"
    assert box.sh(zombies) == "0"


def test_usage_reaches_top_and_the_metrics(shared, box):
    box.sh("head -c 50000000 /dev/zero >/tmp/held")
    (row,) = (each for each in shared.call("GET", "top")["sandboxes"] if each["name"] == box.name)
    assert row["memory_bytes"] > 50e6 and row["cpu_seconds"] > 0 and row["pids"] >= 2


def test_a_timeout_ends_a_fork_bomb_and_the_sandbox_lives(shared, box):
    long = nap()
    bomb = f"while :; do sh -c 'while :; do sleep {long} & done' 2>/dev/null; done"
    result = shared.exec(box.name, "bash", "-c", bomb, timeout=3)
    assert (result.outcome, result.warning) == ("timed_out", None)
    eventually(lambda: not sleepers(long))
    assert box.sh("echo on") == "on"


def test_a_command_at_the_pid_limit_says_so_and_the_sandbox_lives(shared):
    box, fill = (
        on_demand(shared),
        "import os, time\nwhile True:\n try: os.fork() or time.sleep(99)\n except OSError: pass",
    )
    with stockade.Sandbox.connect(box.name) as handle:
        filler = handle.spawn(["python3", "-c", fill])
        eventually(lambda: "PID limit" in (shared.exec(box.name, "true").reason or ""))
        filler.kill()
        assert box.sh("echo on") == "on"


def test_data_and_home_last_through_stop_and_the_data_outlives_the_sandbox(site, tmp_path):
    name = f"{unique()}_x-"
    box = Box(site, up(site, name)["name"])
    box.sh("echo data >/data/kept; echo home >~/kept; echo lost >/tmp/lost")
    box.do("stop")
    site.cli("cp", f"{name}:/data/kept", tmp_path / "stopped", check=True)
    box.do("start")
    assert box.sh("cat /data/kept ~/kept; ls /tmp") == "data\nhome"

    site.cli("down", name, check=True)
    assert [each["kind"] for each in cluster.objects(site.home.id)] == ["PersistentVolumeClaim"]
    assert [each["sandbox"] for each in json.loads(site.cli("volumes", "--json").stdout)] == [name]
    site.cli("cp", f"{name}:/data/kept", tmp_path / "down", check=True)
    assert (tmp_path / "stopped").read_text() == (tmp_path / "down").read_text() == "data\n"
    up(site, name)
    assert box.sh("cat /data/kept") == "data"
    site.cli("down", name, "--purge", check=True)
    eventually(lambda: not cluster.objects(site.home.id))


def test_a_quota_holds_on_a_class_that_enforces_it(tmp_path):
    with site_with(tmp_path, storage_class="sized") as site:
        box = on_demand(site, limits={"disk": "16m"})
        assert "No space left" in site.exec(box.name, "sh", "-c", "head -c 20000000 /dev/zero >~/big").stderr
        assert box.do("verify")["ok"]


def test_an_agent_gets_term_before_its_deadline_and_its_log_is_kept(shared):
    program = "trap 'echo saving; exit 0' TERM; echo begun; while :; do sleep 0.1; done"
    box = on_demand(shared, command=["sh", "-c", program])
    eventually(lambda: shared.cli("logs", box.name).stdout == "begun\n")
    box.do("stop")
    assert shared.cli("logs", box.name).stdout == "begun\nsaving\n"
    assert shared.cli("logs", box.name, "--gate").stdout == ""


def test_a_failing_agent_is_named_with_its_last_lines(shared):
    with pytest.raises(stockade.InvalidInput, match=r"exit code 3\. Its last lines:\n  \| no config"):
        on_demand(shared, command=["sh", "-c", "echo no config; exit 3"])


def test_a_failed_agent_is_started_again_if_that_is_asked_for(shared):
    program = "[ -e /data/tried ] && exec sleep 600; touch /data/tried; exit 1"
    box = on_demand(shared, command=["sh", "-c", program], restart="on-failure")
    box.until("sandbox.started", 2)
    assert box.sh("pgrep -c -f 'sleep 600$'") == "1"


DAMAGE = {
    "removed_agent": lambda pod: cluster.kubectl("delete", "pod", pod, "--wait=false"),
    "forced": lambda pod: cluster.kubectl("delete", "pod", pod, "--force"),
    "unlabelled": lambda pod: cluster.kubectl("label", "pod", pod, "stockade.home-"),
    "settings": lambda pod: cluster.kubectl("label", "pod", pod, "stockade.egress-"),
    "stopped": lambda pod: cluster.kubectl("exec", pod, "--container=gate", "--", "sh", "-c", "kill 1"),
    "intruder": lambda pod: cluster.kubectl(
        "debug",
        pod,
        f"--image={cluster.IMAGES['agent']}",
        "--profile=restricted",
        "--attach=false",
        "--",
        "sleep",
        "99",
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_drift_is_seen_by_the_watch_and_mended_with_the_data_kept(tmp_path, damage):
    with site_with(tmp_path, {"sweep_interval": "1h"}) as site:
        box = on_demand(site, command=["sleep", long := nap()])
        box.sh("echo kept >/data/file")
        before, deadline = uid_of(box), box.expires_at
        DAMAGE[damage](box.container)
        box.until("drift.repaired")
        assert (box.sh("cat /data/file"), box.expires_at, len(sleepers(long))) == ("kept", deadline, 1)
        assert uid_of(box) != before
        assert not box.events("sandbox.exited")


def test_a_raised_limit_is_mended_without_a_restart(shared):
    box = on_demand(shared)
    before = uid_of(box)
    cluster.resize(box.container, cpu="2")
    assert box.until("drift.repaired", kind="limits", field="agent.cpus", expected=1, found=2)
    eventually(lambda: box.do("verify")["ok"])
    assert uid_of(box) == before


def test_decisions_reach_the_journal_after_the_supervisor_was_away_also_from_a_gate_that_has_ended(site):
    script = f"sleep 4; curl -s {ORIGIN_URL}; curl -s http://unlisted.test/; touch /data/done; sleep {nap()}"
    lasting = on_demand(site, command=["sh", "-c", script], **TO_ORIGIN)
    ending = on_demand(site, command=["sh", "-c", script], ttl=10, grace=0, **TO_ORIGIN)
    pod, seen = ending.container, len(ending.events("egress.allowed"))
    site.kill()
    eventually(lambda: cluster.kubectl_json("get", "pod", pod)["status"]["phase"] != "Running", 60)
    assert seen == 0
    for box in (lasting, ending):
        box.until("egress.denied", host="unlisted.test")
    ending.until("sandbox.removed")
    site.stop()
    for box in (lasting, ending):
        assert [len(box.events(kind)) for kind in ("egress.allowed", "egress.denied")] == [1, 1]


def test_a_process_and_its_output_outlive_the_supervisor(site):
    box = stockade.Sandbox.create()
    echo = box.spawn(["cat"])
    late = box.spawn(["sh", "-c", "echo before; until [ -e /tmp/go ]; do sleep 0.1; done; seq 300000; exit 4"])
    echo.write(b"one\n")
    eventually(lambda: (echo.output().stdout, late.output().stdout) == ("one\n", "before\n"))
    pod = box.info().container
    site.kill()
    script = "touch /tmp/go; while pgrep -f '[s]eq 300000' >/dev/null; do sleep 0.1; done"
    cluster.kubectl("exec", pod, "--container=agent", "--", "sh", "-c", script)
    result = late.wait(30)
    assert (result.exit_code, result.stdout.split()) == (4, ["before", *map(str, range(1, 300001))])
    echo.write(b"two\n", close=True)
    assert echo.wait(30).stdout == "one\ntwo\n"
    assert not site.events("drift.detected")


def test_a_pod_that_the_journal_does_not_know_is_set_aside_and_a_runs_is_removed(site):
    box = on_demand(site)
    site.configure(pool={"size": 1})
    site.run("true")
    eventually(lambda: site.call("GET", "pools")["run"]["ready"], 60)
    site.kill()
    site.put_journal(None)
    for folder in (site.home.path / "gates", f"/dev/shm/stockade-{site.home.id}"):
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(folder)
    assert box.state == "set_aside"
    eventually(
        lambda: [each["metadata"]["name"] for each in cluster.objects(site.home.id, "pods")] == [box.container], 60
    )
    assert pod_of(box)["status"]["phase"] == "Running"


def test_the_gate_ends_an_agent_at_its_deadline(shared):
    box = on_demand(shared, command=["sleep", long := nap()], ttl=5, grace=0)
    deadline = box.deadline
    eventually(lambda: not sleepers(long))
    assert time.time() >= deadline
    assert box.until("ttl.expired")
    box.until("sandbox.removed")


def test_a_memory_kill_that_takes_the_whole_agent_is_told_as_such(shared):
    """As every one does under cgroup v2."""
    box = on_demand(shared, command=["sleep", long := nap()], limits={"memory": "64m"})
    first = eventually(lambda: sleepers(long))[0].parent().parent()
    for process in (first, *first.children(recursive=True)):
        Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000" if process is first else "0")
    spared = "for pid in $$ $PPID; do echo 0 >/proc/$pid/oom_score_adj; done"
    small = "python3 -c 'import time; x = b\"x\" * (20 << 20); time.sleep(20)'"  # none outweighs the first process
    result = shared.exec(box.name, "sh", "-c", f"{spared}; for n in 1 2 3 4 5; do {small} & done; wait")
    assert (result.outcome, "has ended with it" in result.warning) == ("out_of_memory", True)
    assert box.until("sandbox.exited", cause="out_of_memory")
