"""What a request meets before anything runs: validation, mount rules, ceilings and the policy."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from stockade.errors import InvalidInput, Refused
from stockade.host.engine_address import resolve_engine
from stockade.host.home import tool_cache
from tests.support.commands import last_finished, settled
from tests.support.other_user import as_user
from tests.support.site import Site

pytestmark = pytest.mark.docker
RULE = "rules: [{id: no-touch, command: [touch], when: {phase: plan}, verdict: block, reason: Not while planning.}]"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    config = {"pool": {"size": 0}, "ceilings": {"memory": "256m", "timeout": 20, "pids": 64, "max_output": "1k"}}
    with Site(tmp_path_factory.mktemp("home"), config) as site:
        yield site


@pytest.mark.parametrize(
    ("argv", "spec", "words"),
    [
        ([], {}, "no program"),
        (["a\0b"], {}, "argv"),
        (["x" * (128 << 10)], {}, "stdin or in a file"),
        (["x" * 1000] * 1600, {}, "stdin or in a file"),
        (["true"], {"timeout": "soon"}, "timeout"),
        (["true"], {"timeout": 0}, "timeout"),
        (["true"], {"env": {"A B": "1"}}, "env"),
        (["true"], {"unprotect": [".ssh"]}, "unprotect"),
        (["true"], {"workspace": "relative"}, "absolute"),
        (["true"], {"workspace": __file__}, "not a folder"),
        (["true"], {"mounts": ["/usr/share:/workspace/x"]}, "overlaps"),
        (["true"], {"runtime": "runsc", "allow": ["a.test"]}, "no network"),
        (["true"], {"privileged": True}, "privileged"),
    ],
)
def test_a_mistake_is_raised_with_its_remedy(home, argv, spec, words):
    with pytest.raises(InvalidInput, match=words):
        home.run(*argv, **spec)


def test_a_missing_workspace_is_not_created(home, tmp_path):
    with pytest.raises(InvalidInput, match="does not exist"):
        home.run("true", workspace=tmp_path / "missing")
    assert not any(tmp_path.iterdir())


def test_dangerous_paths_are_refused_also_through_links(home, tmp_path):
    socket = Path(home.call("GET", "status")["engine"].removeprefix("unix://"))
    paths = ["/", Path.home(), home.home.path, home.home.path.parent, home.home.log, socket, socket.parent, "/proc/1"]
    for index, path in enumerate([*paths, *([tool_cache()] if tool_cache().exists() else [])]):
        (link := tmp_path / str(index)).symlink_to(path)
        for spec in ({"workspace": link}, {"mounts": [f"{link}:/opt/x"]}):
            with pytest.raises(InvalidInput, match="is refused"):
                home.run("true", **spec)


@pytest.mark.parametrize("spec", [{"memory": "257m"}, {"timeout": 21}, {"pids": 65}, {"max_output": "2k"}])
def test_a_caller_cannot_exceed_a_ceiling(home, spec):
    with pytest.raises(Refused, match=f"ceilings.{next(iter(spec))}"):
        home.run("true", **spec)


def test_defaults_come_down_to_the_ceilings(home):
    script = "cd /sys/fs/cgroup; cat memory.max pids.max || cat memory/memory.limit_in_bytes pids/pids.max; seq 999"
    result = home.run("sh", "-c", script)
    assert (result.stdout.split()[:2], len(result.stdout)) == ([str(256 << 20), "64"], 1024)


def test_a_mebibyte_of_arguments_is_admitted(home):
    words = ["x" * 1023] * 1024
    assert home.run("sh", "-c", 'echo "$@" | wc -c; echo $A', "sh", *words, env={"A": "b"}).stdout == "1048576\nb\n"
    assert len(json.dumps(last_finished(home))) < 8192


def test_a_pid_limit_with_no_room_for_the_command_is_an_error(home):
    result = home.run("true", pids=1)
    assert (result.outcome, result.exit_code) == ("error", 125)
    assert "\n" not in result.reason


def test_a_deeply_nested_command_is_blocked(home):
    result = home.run("sh", "-c", "$(" * 5000 + "true" + ")" * 5000)
    assert (result.outcome, result.exit_code) == ("blocked", 126)
    assert "too-complex" in result.reason


def test_a_missing_image_is_one_line(home):
    result = home.run("true", image="stockade-test/absent:1")
    assert (result.outcome, result.exit_code, result.isolation) == ("error", 125, "docker")
    assert "stockade-test/absent:1 is not on this engine" in result.reason
    assert "\n" not in result.reason


def test_the_policy_reloads_and_survives_an_invalid_edit(home, tmp_path):
    def attempt(phase):
        return home.run("touch", phase, workspace=tmp_path, context={"phase": phase})

    home.home.policy.write_text(RULE)
    result = attempt("plan")
    assert (result.outcome, result.exit_code) == ("blocked", 126)
    assert "no-touch: Not while planning." in result.reason
    assert home.events("policy.blocked")[-1]["rule"] == "no-touch"
    home.home.policy.write_text("rules: [{id: broken}]")
    assert [attempt(phase).outcome for phase in ("plan", "build")] == ["blocked", "exited"]
    assert os.listdir(tmp_path) == ["build"]
    assert len(home.events("policy.invalid")) == 1

    home.stop()
    assert "invalid-policy" in attempt("build").reason
    home.home.policy.unlink()
    assert attempt("plan").exit_code == 0


def test_secret_values_stay_out_of_the_journal(home):
    secret = os.urandom(8).hex()
    assert home.run("echo", secret, env={"API_KEY": secret}).stdout == f"{secret}\n"
    assert home.run("git", "push", secret, env={"API_KEY": secret}).outcome == "approval_required"
    assert secret not in json.dumps([home.events(), home.call("GET", "approvals")])


def test_a_caller_and_supervisor_that_are_not_root():
    with tempfile.TemporaryDirectory() as name:
        folder, uid = Path(name), 4321
        with Site(folder / "state", {"pool": {"size": 1}}) as site:
            site.run("true")
            cli, env = as_user(uid, os.stat(resolve_engine()).st_gid)
            site.stop()
            (folder / "user").mkdir()
            subprocess.run(["git", "init", "-q", folder / "work"], check=True)
            shutil.rmtree(f"/dev/shm/stockade-{site.home.id}", ignore_errors=True)
            subprocess.run(["chown", "-R", f"{uid}:{uid}", folder], check=True)
            script = "git status -s && whoami && python3 -m venv --without-pip v && v/bin/python -V >made"
            for path in ("miss", "hit"):
                done = subprocess.run(
                    [*cli, "run", "-w", ".", "--", "sh", "-c", script],
                    cwd=folder / "work",
                    env=os.environ | env | {"HOME": str(folder / "user")},
                    capture_output=True,
                    text=True,
                )
                assert (done.returncode, done.stderr, done.stdout.split()[-1:]) == (0, "", ["agent"]), done.stderr
                assert (last_finished(site)["actor"], last_finished(site)["pool"]) == (str(uid), path)
                settled(site)
            (folder / "closed").mkdir(mode=0o700)
            with pytest.raises(InvalidInput, match="cannot read the mount"):
                site.run("true", mounts=[f"{folder}/closed:/opt/x"])
            assert site.supervisor().uids().real == uid
            assert {path.lstat().st_uid for path in (folder / "work").rglob("*")} == {uid}
