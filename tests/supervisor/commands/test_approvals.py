"""Approvals, through a supervisor whose runs go to the real bubblewrap."""

import concurrent.futures
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from stockade.errors import Conflict, NotFound, Refused
from tests.support.needs import need
from tests.support.other_user import as_user
from tests.support.site import Site, eventually

pytestmark = pytest.mark.slow
ME = pwd.getpwuid(os.getuid()).pw_name


@pytest.fixture(scope="module")
def home():
    need(shutil.which("bwrap"), "bubblewrap")
    with tempfile.TemporaryDirectory() as folder:
        # Another user must be able to reach the socket.
        os.chmod(folder, 0o711)
        with Site(Path(folder, "home"), DOCKER_HOST=f"unix://{folder}/no-engine.sock") as site:
            site.home.policy.write_text("rules: [{id: ask, command: [touch], verdict: approve, reason: Ask first.}]")
            yield site


@pytest.fixture
def touch(home, tmp_path):
    yield lambda *names, **spec: home.run("touch", *names or ["made"], **{"workspace": tmp_path, **spec})
    if home.home.config.exists():
        home.stop()
        home.home.config.unlink()
    for request in home.call("GET", "approvals"):
        home.call("POST", f"approvals/{request['id']}/deny")


def approve(home, approval_id):
    return home.call("POST", f"approvals/{approval_id}/approve")["token"]


def waiting(home, count=1):
    return eventually(lambda: [each for each in home.call("GET", "approvals") if each["count"] >= count])[0]


def test_a_token_runs_the_request_once(home, touch, tmp_path):
    asked = touch()
    assert (asked.outcome, asked.exit_code, os.listdir(tmp_path)) == ("approval_required", 126, [])
    assert f"stockade approve {asked.approval_id}" in asked.reason
    assert touch(approval=asked.approval_id).approval_id == asked.approval_id
    assert [each["count"] for each in home.call("GET", "approvals")] == [2]

    token = approve(home, asked.approval_id)
    with pytest.raises(Conflict, match="already granted"):
        approve(home, asked.approval_id)
    home.stop()
    assert token.partition(".")[2].encode() not in home.home.database.read_bytes()
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        outcomes = sorted(threads.map(lambda _: touch(approval=token).outcome, range(4)))
    assert (outcomes, os.listdir(tmp_path)) == (["approval_required"] * 3 + ["exited"], ["made"])
    used = home.events("approval.used")[-1]
    assert (used["approval_id"], used["asked_by"], used["decided_by"]) == (asked.approval_id, ME, ME)


def test_a_token_fits_no_other_request(home, touch, tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
    (link := tmp_path / "link").symlink_to("first")
    token = approve(home, touch(workspace=link).approval_id)
    changes = [
        *({"env": {"A": "1"}}, {"context": {"a": "b"}}, {"timeout": 31}, {"unprotect": [".git"]}, {"stdin": b""}),
        *({"image": "other"}, {"allow": ["a.test"]}, {"fallback": "host"}, {"workspace": tmp_path / "second"}),
    ]
    for change in changes:
        assert "another request" in touch(approval=token, **{"workspace": link, **change}).reason, change
    assert "another request" in touch("other", workspace=link, approval=token).reason
    link.unlink()
    link.symlink_to("second")
    assert "another request" in touch(workspace=link, approval=token).reason
    assert touch(workspace=tmp_path / "first", approval=token).exit_code == 0


def test_a_token_does_not_lift_a_block(home, touch):
    token = approve(home, touch().approval_id)
    assert home.run("mkfs.ext4", "/dev/no-such-disk", approval=token).outcome == "blocked"


@pytest.mark.parametrize(("decision", "outcome"), [("approve", "exited"), ("deny", "blocked")])
def test_a_waiting_caller_follows_the_decision(home, touch, tmp_path, decision, outcome):
    with concurrent.futures.ThreadPoolExecutor() as threads:
        job = threads.submit(touch, wait_approval=100)
        home.call("POST", f"approvals/{waiting(home)['id']}/{decision}")
        assert job.result().outcome == outcome
    assert "Waiting" in job.result().notice
    assert (tmp_path / "made").exists() == (decision == "approve")


def test_one_approval_serves_one_of_two_waiting_callers(home, touch):
    with concurrent.futures.ThreadPoolExecutor() as threads:
        jobs = [threads.submit(touch, wait_approval=100) for _ in range(2)]
        approve(home, waiting(home, 2)["id"])
        home.call("POST", f"approvals/{waiting(home)['id']}/deny")
        assert sorted(job.result().outcome for job in jobs) == ["blocked", "exited"]


def test_a_link_turned_during_the_wait_is_refused(home, touch, tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
    (link := tmp_path / "link").symlink_to("first")
    with concurrent.futures.ThreadPoolExecutor() as threads:
        job = threads.submit(touch, workspace=link, wait_approval=100)
        request = waiting(home)
        link.unlink()
        link.symlink_to("second")
        approve(home, request["id"])
        assert "leads elsewhere" in job.result().reason
    assert not list(tmp_path.glob("*/made"))


def test_a_wait_that_runs_out_leaves_the_request_pending(home, touch):
    assert touch(wait_approval=0.3).approval_id == waiting(home)["id"]


def test_requests_and_tokens_expire(home, touch):
    asked = touch().approval_id
    home.configure(approval_ttl=1)
    token, ignored = approve(home, asked), touch("other").approval_id
    eventually(lambda: not home.call("GET", "approvals"))
    assert "expired" in touch(approval=token).reason
    with pytest.raises(NotFound):
        approve(home, ignored)


def test_only_approvers_decide_and_the_kernel_says_who_they_are(home, touch):
    cli, env = as_user(4321)
    home.configure(socket_group=4321, approvers=[4321])
    asked = touch().approval_id
    for decision in ("approve", "deny"):
        with pytest.raises(Refused, match="approvers"):
            home.call("POST", f"approvals/{asked}/{decision}")
    done = subprocess.run([*cli, "approve", asked], env=os.environ | env | {"USER": ME}, capture_output=True, text=True)
    assert touch(approval=done.stdout.strip()).exit_code == 0, done.stderr
    granted = home.events("approval.granted")[-1]
    assert (granted["actor"], granted["asked_by"]) == ("4321", ME)
