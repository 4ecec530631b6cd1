"""systemd may write its own idea of the limits to a container's cgroup at any time, such as on a reload."""

import pytest

from tests.guest.boxes import LIMIT_FILES

# The guest's systemd leaves the memory files alone on a reload. A change to any one setting makes it write them all.
RELOAD = (
    "systemctl daemon-reload; for id in $(docker ps --quiet --no-trunc); do "
    "systemctl set-property --runtime docker-$id.scope MemoryHigh=1T; done"
)


@pytest.fixture(scope="module")
def after_reload(root, strict, rooted):
    """The cgroup files of each container, by its name. No supervisor can have mended them."""
    names = "$(docker ps --filter label=stockade.sandbox --format '{{.Names}}')"
    files = f"for name in {names}; do echo $name $(docker exec $name sh -c '{LIMIT_FILES}'); done"
    try:
        lines = root.sh(f"systemctl stop stockade; {RELOAD}; {files}").splitlines()
    finally:
        root.sh("systemctl start stockade")
        root.until("stockade supervisor status")
    return {"-".join(name.split("-")[2:]): words for name, *words in map(str.split, lines)}


def test_no_container_gains_swap(after_reload):
    names = ("strict-agent", "strict-gate", "rooted-agent", "rooted-gate", "rooted-timer")
    assert {name: files[1] for name, files in after_reload.items()} == dict.fromkeys(names, "0")


def test_systemd_does_lift_the_swap_limit_of_a_plain_container(root):
    image = "$(docker images --quiet stockade/agent | head -1)"
    swap = "docker exec plain cat /sys/fs/cgroup/memory.swap.max"
    root.sh(f"docker run --detach --name plain --network none --memory 64m --memory-swap 64m {image}")
    assert root.sh(f"{swap}; {RELOAD}; {swap}; docker rm -f plain").split()[:2] == ["0", "max"]


def test_a_third_of_a_cpu_holds_and_passes_verify(after_reload, strict):
    memory, _, pids, quota, period = map(int, after_reload["strict-agent"])
    assert (memory, pids) == (1 << 30, 256)
    assert 0.33 <= quota / period <= 0.34
    strict.verified()


def test_nothing_has_counted_as_drift(after_reload, root):
    assert root.sh("stockade events --type drift.detected --json") == ""


def test_the_sweep_mends_limits_that_changed_behind_dockers_back(root, rooted):
    scope = "docker-$(docker ps --quiet --no-trunc --filter name=rooted-agent).scope"
    root.sh(f"systemctl set-property --runtime {scope} MemorySwapMax=infinity TasksMax=9999")
    rooted.until("drift.repaired", "agent.pids")
    found = {event["field"]: event["found"] for event in rooted.events("drift.detected")}
    assert found == {"agent.swap": "unlimited", "agent.pids": 9999}
    root.sh(RELOAD)
    assert rooted.sh(LIMIT_FILES).split()[1:3] == ["0", "256"]
