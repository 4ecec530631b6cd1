"""The guest is what the other checks take it for, and the unit in packaging/ serves on it."""

from tests.support.site import eventually


def test_systemd_manages_cgroup_v2_for_docker(root):
    assert root.sh("cat /proc/1/comm; stat -fc %T /sys/fs/cgroup").split() == ["systemd", "cgroup2fs"]
    engine = root.json("docker info --format '{{json .}}'")
    assert (engine["CgroupVersion"], engine["CgroupDriver"], engine["Driver"]) == ("2", "systemd", "overlay2")
    assert engine["ServerVersion"].startswith("26.")


def test_apparmor_confines_a_run(root):
    assert root.sh("stockade run --timeout 5m -- cat /proc/self/attr/current") == "docker-default (enforce)"


def test_the_unit_is_valid_and_is_the_supervisor_that_answers(root):
    assert root.sh("systemd-analyze verify --man=no stockade.service 2>&1") == ""
    assert root.json("stockade supervisor status --json")["pid"] == _main_pid(root)


def test_systemd_replaces_a_killed_supervisor(root):
    killed = _main_pid(root)
    root.sh("systemctl kill --signal KILL --kill-whom main stockade")
    eventually(lambda: _main_pid(root) not in (0, killed), 300)
    _await_unit(root)


def test_the_unit_takes_over_from_a_supervisor_that_a_client_started(root):
    root.sh("systemctl stop stockade; test $(systemctl show -P Result stockade) = success; stockade ls")
    root.sh("systemctl start stockade")
    _await_unit(root)


def test_doctor_finds_the_host_ready(root):
    report = root.json("stockade doctor --json || true")
    assert [check for check in report["checks"] if check["status"] == "fail"] == []


def _main_pid(root):
    return int(root.sh("systemctl show -P MainPID stockade"))


def _await_unit(root):
    root.until(f"stockade supervisor status --json | grep -qw {_main_pid(root)}")
    assert root.json("stockade supervisor status --json")["pid"] == _main_pid(root)
