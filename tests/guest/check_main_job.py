"""What the README shows, under both profiles."""

import pytest

from tests.guest.boxes import ASK_API, Box
from tests.guest.mock import KEYS


@pytest.fixture(params=["strict", "rooted"])
def box(request):
    return request.getfixturevalue(request.param)


def test_up_and_exec(box):
    user = "1000" if box.name == "strict" else "0"
    assert box.sh("id -u; cat /proc/self/attr/current").splitlines() == [user, "docker-default (enforce)"]


def test_egress_reaches_only_the_listed_name(box):
    assert box.web_statuses() == ["200", "403"]


def test_verify(box):
    assert {"memory_limit", "deadline", "host", "gate_refusals"} <= {each["name"] for each in box.verified()["checks"]}


def test_the_gate_adds_a_key_that_the_agent_lacks(strict):
    answer, variables = strict.sh(f"{ASK_API}; echo; env").split("\n", 1)
    assert answer == "first"
    assert "API_KEY=" in variables and KEYS["first"] not in variables


def test_a_root_agent_adds_a_user_and_becomes_it(rooted):
    assert rooted.sh("useradd guest && su guest -c whoami") == "guest"


def test_a_second_up_replaces_nothing(root, strict):
    started = "docker ps --quiet --no-trunc --filter label=stockade.sandbox=strict"
    before = root.sh(started)
    strict.up("--cpus 0.333")
    assert root.sh(started) == before != ""


def test_run_in_a_workspace(root):
    run = "stockade run -w . --timeout 5m -- sh -c 'git status --short && echo made >result'"
    assert root.sh(f"cd $(mktemp -d); git init -q; touch new; {run}; cat result").splitlines() == ["?? new", "made"]


def test_a_root_run_reads_a_workspace_and_writes_its_image(root):
    run = "stockade run -w . --read-only --profile root --timeout 5m -- sh -c 'touch /etc/made && git status --short'"
    assert root.sh(f"cd $(mktemp -d); git init -q; touch new; {run}") == "?? new"


def test_a_run_that_exceeds_its_memory_says_so(root):
    result = root.json(
        "stockade run --memory 32m --timeout 5m --json -- dd if=/dev/zero of=/dev/null bs=64M count=1 || true"
    )
    assert result["outcome"] == "out_of_memory"


def test_the_kernel_ends_sandboxes_at_their_deadline_without_a_supervisor(root):
    calls = (f"stockade.Sandbox.create(name='brief-{name}', profile='{name}', ttl=90)" for name in ("strict", "root"))
    root.sh("/opt/stockade/bin/python", "; ".join(("import stockade", *calls)))
    agents = "docker ps --quiet --filter name=brief- --filter label=stockade.role=agent"
    assert len(root.sh(f"systemctl stop stockade; {agents}").split()) == 2
    root.until(f'test -z "$({agents})"')
    root.sh("systemctl start stockade")
    root.until('test -z "$(docker volume ls --quiet --filter name=brief-)"')
    for name in ("brief-strict", "brief-root"):
        assert len(Box(root, name).events("ttl.expired")) == 1
