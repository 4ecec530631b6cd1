"""What the root profile gives, who may have it, and where it shows."""

import json
import urllib.request

import pytest

import stockade
from stockade import InvalidInput, Refused, Sandbox
from tests.support.boxes import GATED, Box, is_running
from tests.support.commands import nap, sleepers
from tests.support.site import docker, eventually, inspect

pytestmark = [pytest.mark.docker, pytest.mark.host_engine]
# CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID and SETUID, written out so that the plan cannot change it too.
CAPABILITIES = "00000000000000fb"


def sh(box, script, **options):
    result = box.exec(["sh", "-ec", script], timeout=120, **options)
    assert result.ok, result
    return result.stdout


@pytest.fixture(scope="module")
def box(shared):
    with Sandbox.create(profile="root", limits={"memory": "256m", "pids": 99}, **GATED) as made:
        sh(made, "useradd -m alice")
        yield made


def test_it_is_root_with_few_capabilities_and_all_other_hardening(box):
    status = dict(line.split(":\t", 1) for line in sh(box, "cat /proc/self/status").splitlines())
    assert (status["CapEff"], status["CapBnd"]) == (CAPABILITIES, CAPABILITIES)
    assert (status["NoNewPrivs"], status["Seccomp"], set(status["Uid"].split())) == ("1", "2", {"0"})
    for script in (
        "echo 999 >/sys/fs/cgroup/pids/pids.max || echo 999 >/sys/fs/cgroup/pids.max",
        "mknod /tmp/disk b 7 0",
        "unshare --user true",
        "python3 -c 'from socket import *; socket(AF_INET, SOCK_RAW, 1)'",
    ):
        result = box.exec(["sh", "-c", script], timeout=60)
        assert "not permitted" in result.stderr or "Read-only" in result.stderr, result


def test_other_users_and_their_files(box):
    assert sh(box, "id -un; echo ~; su alice -c 'id -un'; sudo -u alice id -un") == "root\n/root\nalice\nalice\n"
    assert sh(box, "id -un; echo ~", user="alice") == "alice\n/home/alice\n"
    assert sh(box, "id -u; grep CapEff /proc/self/status", user=65534).split() == ["65534", "CapEff:", "0" * 16]
    box.write_file("~/note", "hers", user="alice")
    box.write_file("/home/alice/note", "still hers")
    assert sh(box, "stat -c %U /home/alice/note") == "alice\n"
    with pytest.raises(PermissionError):
        box.read_file("/etc/shadow", user="alice")
    assert box.exec(["id"], user="nobody-here").reason.startswith("There is no user nobody-here")


def test_a_file_that_nobody_may_touch_takes_naming_root(box):
    box.write_file("sealed", "old", mode=0)
    for attempt in (
        lambda **user: box.write_file("sealed", "new", **user),
        lambda **user: box.read_file("sealed", **user),
    ):
        with pytest.raises(PermissionError, match="names the user root"):
            attempt()
        attempt(user="root")
    assert sh(box, "cat sealed") == "new"


def test_sudo_and_a_login_keep_the_way_to_the_gate(box):
    proxy = sh(box, "echo $https_proxy")
    result = box.exec(["sh", "-ec", "sudo printenv https_proxy; su - alice -c 'printenv https_proxy'"], timeout=60)
    assert (result.stdout, result.stderr) == (proxy * 2, "")
    assert proxy.strip() in sh(box, "env -i apt-config dump Acquire::http::Proxy")


def test_a_timeout_ends_what_became_another_user(box):
    duration = nap()
    result = box.exec(["su", "alice", "-c", f"echo began; setsid sleep {duration}"], timeout=5)
    assert (result.timed_out, result.stdout, result.warning) == (True, "began\n", None)
    eventually(lambda: not sleepers(duration))


def test_changes_last_through_stop_and_a_new_gate(shared, box):
    row = Box(shared, box.name)
    box.write_file("/etc/motd", "changed")
    box.write_file("/etc/hosts", box.read_file("/etc/hosts") + b"127.0.0.9 db.test\n")
    assert sh(box, "getent hosts db.test").split() == ["127.0.0.9", "db.test"]
    box.write_file("secret", "root's", mode=0o600)
    box.stop()
    assert not any(map(is_running, (row.container, row.gate, row.timer)))
    assert box.read_file("secret") == b"root's"
    box.start()
    before = inspect(row.container)["State"]["StartedAt"]
    docker("rm", "-f", row.gate)
    row.until("drift.repaired", kind="removed_gate")
    assert inspect(row.container)["State"]["StartedAt"] == before
    assert sh(box, "cat /etc/motd; id -un alice") == "changedalice\n"


def test_drift_is_mended_and_a_loss_of_files_is_recorded(shared):
    with Sandbox.create(profile="root") as box:
        row = Box(shared, box.name)
        docker("update", "--pids-limit=9999", row.timer)
        row.until("drift.repaired", field="timer.pids")
        assert row.events("volume.dropped") == []
        docker("rm", "-f", row.timer)
        row.until("drift.repaired", kind="removed_timer")
        assert len(row.events("volume.dropped")) == 1
        assert sh(box, "sudo getent hosts localhost sandbox >/dev/null; id -u") == "0\n"
    assert shared.objects(sandbox=box.name) == []


def test_the_profile_shows_everywhere(shared, box):
    assert box.exec(["true"]).profile == "root"
    for command in ("inspect", "verify"):
        assert json.loads(shared.cli(command, box.name, "--json", check=True).stdout)["profile"] == "root"
        assert "root" in shared.cli(command, box.name, check=True).stdout
    assert [box.name, "running", "root"] in [line.split()[:3] for line in shared.cli("ls").stdout.splitlines()]
    for kind in ("sandbox.started", "run.finished"):
        assert {event["profile"] for event in shared.events(kind, sandbox=box.name)} == {"root"}
    with urllib.request.urlopen(shared.call("GET", "status")["metrics_url"]) as reply:
        metrics = dict(line.rsplit(" ", 1) for line in reply.read().decode().splitlines())
    assert metrics[f'stockade_sandbox_profile{{profile="root",sandbox="{box.name}"}}'] == "1.0"
    assert float(metrics['stockade_profile_runs_total{profile="root"}']) > 0


def test_a_run_is_root_in_an_image_of_its_own(shared, tmp_path):
    script = "test ! -e /usr/new; touch /usr/new; useradd bob; sudo -u bob id -un; grep CapBnd /proc/self/status"
    for _ in range(2):
        result = json.loads(shared.cli("run", "--profile=root", "--json", "--", "sh", "-ec", script).stdout)
        assert (result["stdout"].split(), result["stderr"]) == (["bob", "CapBnd:", CAPABILITIES], "")
        assert result["profile"] == "root"
    assert stockade.run(["id", "-u"]).to_json().items() >= {"profile": "strict", "stdout": "1000\n"}.items()
    with pytest.raises(InvalidInput, match="--read-only"):
        stockade.run(["true"], profile="root", workspace=tmp_path)
    assert "Read-only" in stockade.run(["touch", "a"], profile="root", workspace=tmp_path, read_only=True).stderr


def test_what_cannot_be_bounded_or_is_forbidden_is_refused(site):
    with pytest.raises(Refused, match=r"limits\.disk cannot bound"):
        Sandbox.create(profile="root", limits={"disk": "1g"})
    with Sandbox.create(profile="root") as box:
        box.stop()
        for config, words in (
            ({"profiles": ["strict"]}, "`profiles`"),
            ({"ceilings": {"disk": "1g"}}, "ceilings.disk"),
        ):
            site.configure(**config)
            attempts = (
                lambda: Sandbox.create(profile="root"),
                lambda: stockade.run(["true"], profile="root"),
                box.start,
            )
            for attempt in attempts:
                with pytest.raises(Refused, match=words):
                    attempt()


def test_it_never_falls_back(engineless):
    result = stockade.run(["true"], profile="root", fallback="host")
    assert (result.outcome, "the root profile" in result.reason) == ("error", True)
