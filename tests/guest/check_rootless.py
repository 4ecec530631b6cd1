"""An engine that a user runs, set up with Docker's own script."""

import pytest

from tests.guest.boxes import ASK_API, LIMIT_FILES, Box
from tests.guest.lasting import check_lasting_job
from tests.guest.machine import Login


@pytest.fixture(scope="module")
def user(root):
    root.sh("modprobe ip_tables; loginctl enable-linger rootless")
    login = Login(root.machine, "rootless")
    login.sh("dockerd-rootless-setuptool.sh install")
    yield login
    login.sh("stockade supervisor stop; systemctl --user disable --now docker")
    root.sh("loginctl disable-linger rootless")


@pytest.fixture(scope="module")
def box(user):
    yield Box(user, "own").up()
    user.sh("stockade down own --purge")


def test_the_engine_is_rootless(user):
    assert "name=rootless" in user.json("docker info --format '{{json .SecurityOptions}}'")


def test_a_run_writes_to_its_home_and_its_workspace(user):
    script = "touch ~/file /tmp/file && whoami >/dev/null && git status --short && touch made"
    run = f"stockade run -w . --timeout 5m -- sh -c '{script}'"
    lines = user.sh(f"cd $(mktemp -d); git init -q; touch new; {run}; stat -c %U made").splitlines()
    assert lines == ["?? new", "rootless"]


def test_a_root_run_reads_a_workspace_and_writes_its_image(user):
    run = "stockade run -w . --read-only --profile root --timeout 5m -- sh -c 'touch /etc/made && git status --short'"
    assert user.sh(f"cd $(mktemp -d); git init -q; touch new; {run}") == "?? new"


@pytest.mark.parametrize("profile", ["strict", "root"])
def test_a_job_with_sessions_forks_and_review(user, profile):
    check_lasting_job(user, profile)


def test_up_gives_limits_egress_and_keys(box):
    assert box.sh(f"{ASK_API}; echo; {LIMIT_FILES}").split() == ["first", str(1 << 30), "0", "256", "100000", "100000"]
    assert box.web_statuses() == ["200", "403"]


def test_verify_holds_and_names_no_bridge(box):
    assert [warning for warning in box.verified()["warnings"] if "rp_filter" in warning] == []
    assert box.events("drift.detected") == []
