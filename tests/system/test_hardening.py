"""The hardening profile, as `docker inspect` and an ordinary shell in the sandbox see it.

The expected values are written out here, so that a change to the plan cannot change them too.
"""

import json
import os

import pytest

from tests.support.lab import lab
from tests.support.origin import Listener, echo
from tests.support.site import docker, inspect

pytestmark = [pytest.mark.docker, pytest.mark.host_engine]

WRITABLE = """
import os
for folder, below, files in os.walk("/"):
    if os.access(folder, os.W_OK):
        print(folder)
    if os.access(folder, os.W_OK) or folder == "/proc":
        below[:] = files[:] = []
    for path in (os.path.join(folder, name) for name in files):
        if os.path.isfile(path) and not os.path.islink(path) and os.access(path, os.W_OK):
            print(path)
    if folder == "/usr":
        below[:] = ["local"]
"""


@pytest.fixture(scope="module")
def row(shared):
    # The supervisor is started by the next call, and so is offered this.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("A_HOST_VARIABLE", "hush")
        return shared.create(limits={"memory": "512m", "cpus": 0.75, "pids": 99}, egress={"allow": ["origin.test"]})


@pytest.fixture
def sh(shared, row):
    return lambda script: shared.exec(row["name"], "sh", "-ec", script, timeout=120)


@pytest.mark.parametrize(("role", "user"), [("container", "1000:1000"), ("gate", "65532:65532")])
def test_inspect_shows_the_profile(row, role, user):
    found = inspect(row[role])
    host = found["HostConfig"]
    expected = {
        "ReadonlyRootfs": True,
        "Privileged": False,
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges=true"],
        "IpcMode": "private",
        "CgroupnsMode": "private",
        "UTSMode": "",
        "UsernsMode": "",
        "MemorySwap": host["Memory"] + (docker("info", "--format={{.CgroupDriver}}") == "systemd"),
    }
    assert {key: host[key] for key in expected} == expected
    assert found["Config"]["User"] == user
    assert not any(host[key] for key in ("CapAdd", "Devices", "Binds", "GroupAdd", "PortBindings"))
    assert min(host["Memory"], host["NanoCpus"], host["PidsLimit"]) > 0
    assert host["LogConfig"]["Config"]["max-size"]
    assert not any(mount["Source"].endswith(".sock") for mount in found["Mounts"])
    assert "hush" not in json.dumps(found)


def test_inspect_shows_the_agents_limits_and_its_one_network(row):
    agent, network = inspect(row["container"]), inspect(row["network"], "network")
    host = agent["HostConfig"]
    assert (host["Memory"], host["NanoCpus"], host["PidsLimit"]) == (512 << 20, 750_000_000, 99)
    assert host["PidMode"] == f"container:{inspect(row['gate'])['Id']}"
    assert list(agent["NetworkSettings"]["Networks"]) == [row["network"]]
    assert (network["Internal"], network["EnableIPv6"], len(network["Containers"])) == (True, False, 2)
    assert {mount["Destination"]: mount["Type"] for mount in agent["Mounts"] if mount["RW"]} == {
        "/data": "volume",
        "/home/agent": "volume",
    }


def test_the_kernel_shows_it_inside(sh):
    status = dict(line.split(":\t", 1) for line in sh("cat /proc/self/status").stdout.splitlines())
    assert {int(status[key], 16) for key in ("CapEff", "CapPrm", "CapBnd", "CapInh", "CapAmb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"], set(status["Uid"].split())) == ("1", "2", {"1000"})
    limits = sh("cd /sys/fs/cgroup; cat pids.max memory.max || cat pids/pids.max memory/memory.limit_in_bytes")
    assert limits.stdout.split() == ["99", str(512 << 20)]
    assert sh("cat /proc/net/if_inet6; find /run -type s").stdout == ""
    assert "not permitted" in sh("unshare --user true").stderr
    assert "not permitted" in sh("kill -STOP 1").stderr


def test_agents_and_runs_get_the_stated_limit_of_open_files(shared, sh):
    script = "ulimit -Sn; ulimit -Hn"
    assert sh(script).stdout == shared.run("sh", "-c", script).stdout == "16384\n16384\n"


def test_orphans_are_reaped(sh):
    orphan = "pid=$(sh -c 'sleep 0.1 >/dev/null & echo $!')"
    assert sh(f"{orphan}; for _ in $(seq 200); do test -e /proc/$pid || exit 0; sleep 0.1; done; exit 1").exit_code == 0


def test_it_can_write_only_to_its_data_home_and_temporary_folders(shared, row, sh):
    found = shared.exec(row["name"], "python3", "-c", WRITABLE, timeout=120).stdout.split()
    assert set(found) == {"/data", "/home/agent", "/tmp", "/var/tmp", "/dev/shm", "/dev/mqueue"}
    assert sh('touch /data/a "$HOME/a" /tmp/a').exit_code == 0
    assert "Read-only file system" in sh("touch /var/a").stderr


def test_ordinary_tools_work(sh):
    done = sh(
        "whoami; git init -q /data/repository; cd /data/repository; git commit -q --allow-empty -m first; "
        "git log --format=%s; python -m venv /tmp/venv; /tmp/venv/bin/pip --version"
    )
    assert done.exit_code == 0, done.stderr
    assert done.stdout.startswith("agent\nfirst\npip ")


def test_a_client_that_ignores_the_proxy_cannot_reach_the_host_and_is_told_so(row, sh):
    """curl's 6 and 7 are answers. Its 28 would mean that it had hung until the limit."""
    outer, inner = (
        inspect(row[key], "network")["IPAM"]["Config"][0]["Gateway"] for key in ("outer_network", "network")
    )
    with lab() as other, Listener(echo, outer) as near, Listener(echo, other.address) as far:
        dial = "import socket, sys; socket.create_connection((sys.argv[1], sys.argv[2]), 20)"
        docker("exec", row["gate"], "python3", "-c", dial, outer, near.port)
        places = [f"{outer}:{near.port}", f"{inner}:{near.port}", f"{other.address}:{far.port}", "origin.test"]
        tries = (f"(curl -s --noproxy '*' -m 30 http://{place} || echo $?) &" for place in places)
        assert sorted(sh(f"{' '.join(tries)} wait").stdout.split()) == ["6", "7", "7", "7"]
        assert (near.connections, far.connections) == (1, 0)


def test_a_lookup_is_refused_and_does_not_hang(sh):
    """With these options, a resolver that keeps silent would outlast the limit."""
    assert sh("RES_OPTIONS='timeout:30 attempts:5' timeout 25 getent hosts origin.test").exit_code == 2


def test_the_hosts_environment_stays_outside(sh):
    inside = dict(line.partition("=")[::2] for line in sh("env").stdout.splitlines())
    assert "A_HOST_VARIABLE" not in inside
    assert os.environ["STOCKADE_HOME"] not in "".join(inside.values())
