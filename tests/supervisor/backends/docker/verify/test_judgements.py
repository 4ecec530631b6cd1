"""What the test machines cannot show for real: cgroup v2, broken probes, lying witnesses and other engines."""

import dataclasses
import os

import pytest

from stockade.plan import Container
from stockade_supervisor.backends.docker.engine.seen import Host
from stockade_supervisor.backends.docker.verify import confinement, reach, weaknesses
from stockade_supervisor.backends.docker.verify.probes import witness

PLANNED = Container("a", "image", "1000:1000", memory=1 << 30, cpus=0.5, pids=256, labels={})
V2 = {"memory.max": str(1 << 30), "memory.swap.max": "0", "cpu.max": "50000 100000", "pids.max": "256"}
LIMITS = (confinement.memory_limit, confinement.cpu_limit, confinement.pid_limit)


def probe(host_status=None, **facts):
    return confinement.ProcessProbe(PLANNED, 60, None, 0, facts, host_status or {}, {}, None)


@pytest.mark.parametrize(
    ("change", "failing"),
    [
        ({}, []),
        ({"memory.max": "max"}, ["memory_limit"]),
        ({"memory.swap.max": "max"}, ["memory_limit"]),
        ({"cpu.max": "max 100000"}, ["cpu_limit"]),
        ({"cpu.max": "100000 100000"}, ["cpu_limit"]),
        ({"pids.max": "max"}, ["pid_limit"]),
        ({"memory.swap.max": "4096"}, ["memory_limit"]),
        ({"cpu.max": "51000 100000"}, ["cpu_limit"]),
    ],
)
def test_cgroup_v2(change, failing):
    assert [judge.__name__ for judge in LIMITS if not judge(probe(cgroup=V2 | change)).ok] == failing


@pytest.mark.parametrize(
    ("cpus", "quota", "holds"),
    [(0.333, 33300, True), (0.333, 34000, True), (0.333, 35000, False), (0.333, 20000, False), (0.07, 8000, False)],
)
def test_systemd_may_round_cpus_up_to_a_hundredth(cpus, quota, holds):
    planned = dataclasses.replace(PLANNED, cpus=cpus)
    check = confinement.cpu_limit(dataclasses.replace(probe(cgroup={"cpu.max": f"{quota} 100000"}), planned=planned))
    assert check.ok == holds
    assert f"{quota / 100000:g}" in check.detail


def test_absent_cgroup_files_are_no_limits():
    assert not any(judge(probe(cgroup={})).ok for judge in LIMITS)


def test_the_hosts_account_must_agree():
    status = {"Seccomp": "2", "Uid": "1000", "Gid": "1000", "Groups": ""}
    assert confinement.seccomp(probe({"Seccomp": "2"}, status=status)).ok
    assert not confinement.seccomp(probe({"Seccomp": "0"}, status=status)).ok
    assert confinement.user(probe({"Uid": "100999"}, status=status)).ok
    assert not confinement.user(probe({"Uid": "0"}, status=status)).ok


def test_a_file_probe_whose_control_fails_proves_nothing():
    broken = probe(own=["/data"], written=[], mounts={"/data": True}, sockets={}, finds_sockets=False)
    for judge in (confinement.writable_paths, confinement.docker_socket):
        assert (judge(broken).ok, judge(broken).ran) == (False, False)


def test_a_network_probe_whose_control_fails_proves_nothing():
    inside = {"reached": [], "answered": [], "routers": [], "interfaces": ["eth0"], "ipv6": []}
    outside = {"listener": ["gate", 1], "connects": True, "resolves": True, "reaches_host": [True]}
    sound = reach.NetworkProbe(
        inside | {"binds_ipv4": True, "binds_ipv6": False}, outside, [("host", 1)], ["127.0.0.1"], {}
    )
    dead = outside | {"connects": False, "resolves": False}
    broken = dataclasses.replace(sound, inside=sound.inside | {"binds_ipv4": False}, outside=dead)
    for judge in reach.judges(networked=False):
        assert judge(sound).ok
        assert (judge(broken).ok, judge(broken).ran) == (False, False)
    assert not reach.host(dataclasses.replace(sound, host=[])).ran
    assert not reach.direct_egress(dataclasses.replace(sound, outside=None)).ok


def test_paths_are_resolved_within_the_agents_root(tmp_path):
    (tmp_path / "var").mkdir()
    for link, target in {"var/run": "/run", "home": "var/../var/home", "loop": "loop"}.items():
        os.symlink(target, tmp_path / link)
    paths = ("/var/run/x", "/home/agent", "/tmp", "/loop")
    assert [witness.resolve(str(tmp_path), path) for path in paths] == ["/run/x", "/var/home/agent", "/tmp", "/"]


@pytest.mark.parametrize(
    ("version", "topics"),
    [
        ("20.10.24+dfsg1", ["engine_dns", "engine_ports"]),
        ("23.0.11", ["engine_ports"]),
        ("24.0.9", ["engine_dns", "engine_ports"]),
        ("25.0.4", ["engine_ports"]),
        ("28.0.0-rc.1", []),
    ],
)
def test_engine_weaknesses(version, topics):
    host = Host(version, 2, 1 << 30, "/", (), False, "2", ())
    assert list(weaknesses.of_engine(host)) == topics
    assert not list(weaknesses.of_engine(host, networks=False, ports=False))


@pytest.mark.parametrize(("bridge", "every", "warned"), [("0", "0", True), ("1", "0", False), ("0", "2", False)])
def test_rp_filter_counts_on_the_bridge_or_on_all(tmp_path, bridge, every, warned):
    for name, value in {"br-1": bridge, "all": every}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "rp_filter").write_text(value)
    assert bool(list(weaknesses.of_bridge("br-1", tmp_path))) == warned
    unseen = next(weaknesses.of_bridge("br-unseen", tmp_path))
    assert "may reach" in unseen and "br-unseen" not in unseen
