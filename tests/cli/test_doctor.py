"""`stockade doctor` names each missing or weak part, and fails only for what stops the main job."""

import dataclasses
import json
import os
import shutil
import socket
from types import SimpleNamespace

import pytest

from stockade.config import Config
from stockade.host.home import Home
from stockade_cli.doctor import host, state, tools, trial
from stockade_supervisor.backends.docker import doctor as engine
from stockade_supervisor.backends.docker.engine.seen import Host
from stockade_supervisor.backends.docker.verify import weaknesses
from stockade_supervisor.backends.findings import Diagnosis
from tests.support.engine_relay import EngineRelay
from tests.support.site import Site

SOUND = Host("28.1.0", 2, 1 << 30, "/", ("runc", "runsc"), False, "2", ())


def findings(site, *flags, **env):
    done = site.cli("doctor", "--json", *flags, env=os.environ | env)
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["ok"] else 1)
    assert all(check["fix"] for check in report["checks"] if check["status"] != "ok")
    found = {check["name"]: check for check in report["checks"]}
    assert report["ready"] == (report["ok"] and found["run"]["tried"])
    return found


def failed(found):
    return {name for name, check in found.items() if not check["ok"]}


@pytest.mark.docker
def test_a_host_is_ready_only_once_a_run_has_worked(site):
    site.home.config.unlink()
    looked = site.cli("doctor", "--no-run", check=True).stdout
    assert ("no run was tried" in looked, "is ready" in looked, os.listdir(site.home.path)) == (True, False, [])
    found = findings(site)
    assert (failed(found), found["run"]["status"]) == (set(), "ok")
    assert [(each["exit_code"], each["isolation"]) for each in site.events("run.finished")] == [(0, "docker")]
    status = site.call("GET", "status")
    assert str(status["pid"]) in found["supervisor"]["detail"]
    assert found["metrics"]["detail"] == status["metrics_url"]
    assert "supervisor" in failed(findings(site, DOCKER_HOST=f"unix://{site.home.path}/other.sock"))


@pytest.mark.docker
def test_an_engine_that_looks_sound_and_starts_nothing(tmp_path):
    with EngineRelay() as relay, Site(tmp_path, DOCKER_HOST=relay.url) as site:
        relay.refusals = {"POST .*/containers/.*/start": "the runtime is broken"}
        found = findings(site)
        assert failed(found) == {"run"}
        assert "the runtime is broken" in found["run"]["detail"]
        relay.refusals, relay.drop = {}, "GET .*/images/"
        assert trial.attempt(print).status == "fail"
        assert not site.events("run.fallback")


@pytest.mark.docker
def test_the_trial_keeps_to_the_operators_settings_and_asks_nobody(site):
    def forbid(*programs):
        rules = [{"id": f"no-{name}", "command": [name], "verdict": "approve", "reason": "Ask."} for name in programs]
        site.home.policy.write_text(json.dumps({"rules": rules}))

    site.configure(policies=["unattended"], ceilings={"memory": "128m", "cpus": 0.5, "pids": 20, "max_output": "1k"})
    forbid("true")
    found = trial.attempt(print)
    assert (found.status, found.tried, found.detail) == ("warn", True, "Runs work only with --policy unattended.")
    forbid("true", "echo", "pwd", "ls", "python3")
    found = trial.attempt(print)
    assert (found.status, found.tried, "no-true" in found.detail) == ("warn", False, True)
    assert (site.call("GET", "approvals"), len(site.events("run.finished"))) == ([], 1)


def test_a_rootless_engine_gets_no_advice_about_the_hosts_bridges(monkeypatch):
    monkeypatch.setattr(weaknesses, "filters_sources", lambda _: False)
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert "rp_filter" in engine.broadcasts(engine.Facts(host=SOUND)).fix
    assert engine.broadcasts(engine.Facts(host=dataclasses.replace(SOUND, rootless=True))).fix is None


@pytest.mark.slow
def test_a_host_with_everything_wrong_gets_every_answer_and_is_left_alone(engineless, tmp_path):
    home = engineless.home
    files = {home.config: b"subnet: 10.0.0.0/8\n", home.policy: b"rules: [{id: x}]\n", home.database: b"junk" * 999}
    for file, content in files.items():
        file.write_bytes(content)
    home.path.chmod(0o777)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        found = findings(engineless, PATH=str(tmp_path), XDG_CACHE_HOME=str(tmp_path), STOCKADE_METRICS=address)
    assert failed(found) == {"engine", "pulumi", "config", "policy", "journal"}
    assert [found[name]["status"] for name in ("home", "metrics", "bubblewrap")] == ["warn"] * 3
    assert "subnets" in found["config"]["detail"]
    assert {file: file.read_bytes() for file in home.path.iterdir()} == files
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_text_fits_a_terminal_and_makes_no_home(engineless, tmp_path):
    changes = {"STOCKADE_HOME": str(tmp_path / "new"), "DOCKER_HOST": "ssh://far.test", "COLUMNS": "80"}
    done = engineless.cli("doctor", env=os.environ | changes)
    assert (done.returncode, done.stderr) == (1, "")
    assert "is not a local" in done.stdout
    assert "Mend: engine" in done.stdout
    assert all(len(line) < 80 for line in done.stdout.splitlines() if str(tmp_path) not in line)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, {}),
        ({"lacks": ("swap limits",)}, {"limits": "fail"}),
        ({"lacks": ("seccomp",)}, {"seccomp": "fail"}),
        ({"rootless": True}, {"rootless": "warn"}),
        ({"runtimes": ("runc",)}, {"gvisor": "warn"}),
        ({"version": "24.0.7"}, {"engine_dns": "warn", "engine_ports": "warn"}),
    ],
)
def test_weak_engines(change, expected):
    found = engine.findings(engine.Facts("unix:///x", dataclasses.replace(SOUND, **change)))
    assert {each.name: each.status for each in found if each.status != "ok"} == expected


async def test_a_socket_that_is_closed_to_the_user(tmp_path, monkeypatch):
    (tmp_path / "engine.sock").touch()
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/engine.sock")
    assert "Is it running?" in (await engine.look()).obstacle.fix
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert "usermod" in (await engine.look()).obstacle.fix


def test_bubblewrap_is_tried_and_not_only_found(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'No permissions to create new namespace' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "No permissions" in tools.bubblewrap().detail


def test_missing_images_fail_only_where_they_cannot_be_built(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert "apt-get install mmdebstrap" in engine.images(engine.Facts(host=SOUND)).fix
    assert engine.images(engine.Facts(host=SOUND, images={"base"})).status == "warn"
    monkeypatch.setenv("STOCKADE_OFFLINE", "0")
    assert engine.images(engine.Facts(host=SOUND)).status == "warn"


def test_a_subnet_range_that_is_taken():
    assert engine.subnets(Config(), engine.Facts(subnets=["10.0.0.0/8"])).status == "fail"


@pytest.mark.parametrize(("free", "status"), [(100 << 20, "fail"), (1 << 30, "warn"), (9 << 30, "ok")])
def test_disk(tmp_path, monkeypatch, free, status):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    assert host.disk(Home(tmp_path / "new"), Diagnosis()).status == status


def test_a_home_that_is_a_file(tmp_path):
    (tmp_path / "file").touch()
    home = Home(tmp_path / "file")
    assert state.folder(home).status == "fail"
    assert [state.policy(home).status, state.journal(home).status, state.config(home)[1].status] == ["ok"] * 3


def test_a_hung_supervisor_does_not_hang_it(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "_STATUS_SECONDS", 0.1)
    home = Home(tmp_path)
    with socket.socket(socket.AF_UNIX) as silent, home.socket_address() as address:
        silent.bind(address)
        silent.listen()
        assert "did not answer" in state.supervisor(state.supervisor_status(home), Diagnosis()).detail
