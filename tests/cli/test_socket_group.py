"""For a member of `socket_group`, who has no access to Docker, each command works or says who may use it."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.other_user import as_user
from tests.support.site import Site, unique

pytestmark = pytest.mark.docker
MEMBER, GROUP = 54321, 4321


@pytest.fixture(scope="module")
def team():
    with tempfile.TemporaryDirectory(prefix="team-", dir="/tmp") as name:
        (folder := Path(name)).chmod(0o755)
        with Site(folder / "home", {"socket_group": GROUP}) as site:
            site.call("GET", "status")
            site.member = user(folder, GROUP)
            yield site


def user(folder, *groups):
    argv, env = as_user(MEMBER, *groups)
    env = {key: value for key, value in os.environ.items() if not key.startswith("DOCKER_")} | env
    env |= {"HOME": str(folder / "nowhere")}

    def cli(*words):
        options = {"env": env, "cwd": folder, "stdin": subprocess.DEVNULL, "timeout": 240}
        done = subprocess.run([*argv, *words], capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return cli


def test_doctor_judges_what_the_member_can_do(team):
    done = team.member("doctor", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["ready"]) == (0, True), report
    assert [check["fix"] for check in report["checks"]] == [None] * 3
    assert "belongs to root" in report["checks"][0]["detail"]


def test_a_sandbox_of_the_sdk_can_be_used_and_removed(team):
    name = team.create()["name"]
    assert team.member("exec", name, "--", "echo", "hello").stdout == "hello\n"
    assert team.member("down", name).returncode == 0
    assert (team.call("GET", "sandboxes"), team.objects("volume")) == ([], [])
    assert "no sandbox named" in team.member("down", "never-made").stderr


def test_what_needs_the_homes_files_names_the_owner_and_changes_nothing(team):
    name = unique()
    team.call("PUT", f"claims/{name}", {"owner": f"pulumi:stockade-{team.home.id}/{name}"})
    for line in (f"up {name}", f"down {name} --purge", "env", "monitoring up", "monitoring down", "supervisor run"):
        done = team.member(*line.split())
        assert (done.returncode, "Only root, who owns" in done.stderr) == (1, True), (line, done.stderr)
    assert team.call("GET", f"claims/{name}")


def test_a_stranger_is_told_of_the_group(team):
    assert "socket_group" in user(team.home.path.parent)("doctor").stdout


def test_only_the_owner_starts_the_supervisor(team):
    assert "only root can start it again" in team.member("supervisor", "stop").stdout
    for line in ("ls", "supervisor status", "doctor --json"):
        done = team.member(*line.split())
        assert (done.returncode, "Only root may start one" in done.stderr + done.stdout) == (1, True), line
