"""What Docker and the kernel decide of a sandbox's life. The rules themselves are tested on the fake backend."""

import json
import time

import pytest

from stockade.errors import Conflict, InvalidInput, Refused
from stockade.spec.units import format_duration
from tests.support.boxes import GATED, PATIENCE, Declared, declared, is_running, on_demand, seconds
from tests.support.deadlines import expire_in
from tests.support.side_by_side import side_by_side
from tests.support.site import docker, eventually, inspect

pytestmark = pytest.mark.docker
DEAF_TO_TERM = ["sh", "-c", "trap 'date +%s.%N >> /data/term' TERM; : > /data/ready; while :; do sleep 0.2; done"]


def types(box):
    return [event["type"] for event in box.events() if event["type"] != "run.finished"]


@side_by_side
def test_expiry_warns_then_terminates_keeps_the_data_and_is_final(shared):
    box = declared(shared, ttl="1h", grace=7, command=DEAF_TO_TERM)
    box.sh("until test -e /data/ready; do sleep 0.1; done")
    _, deadline = expire_in(box, 14)
    box.until("ttl.terminating")
    with pytest.raises(Conflict, match="Too late"):
        box.do("extend", by="1h")
    assert box.until("ttl.expired")[0]["cause"] == "ttl"
    assert types(box) == [
        *("sandbox.created", "sandbox.started", "sandbox.updated"),
        *("ttl.warning", "ttl.terminating", "ttl.expired"),
    ]
    assert seconds(inspect(box.container)["State"]["FinishedAt"]) >= deadline

    docker("start", box.gate, box.container, check=False)
    eventually(lambda: not is_running(box.container) and not is_running(box.gate), PATIENCE)
    assert box.lease(ttl=3600)["state"] == "expired"
    shared.call("DELETE", f"leases/{box.name}", {"owner": box.owner})
    answer = box.create().lease()
    assert (answer["state"], seconds(answer["expires_at"])) == ("expired", deadline)
    assert "stays so" in answer["notices"][0]
    assert not is_running(box.container)

    asked = time.time()
    box.do("start")
    assert box.deadline >= asked + 3600
    assert deadline - 7 <= float(box.sh("cat /data/term")) <= deadline
    assert len(box.events("ttl.expired")) == 1


@side_by_side
def test_traffic_through_the_gate_keeps_an_idle_timeout_away(shared):
    script = "for _ in $(seq 12); do curl -s -m 1 http://allowed.test:8000/; sleep 1; done; sleep infinity"
    # The gate's resolver is its own loopback, so no question leaves it.
    egress = {"allow": ["allowed.test:8000"], "resolvers": ["127.0.0.1"]}
    box = on_demand(shared, idle_timeout=8, command=["sh", "-c", script], egress=egress)
    (expired,) = box.until("ttl.expired")
    assert expired["cause"] == "idle"
    assert seconds(expired["time"]) - seconds(box.events("sandbox.started")[0]["time"]) > 15


@side_by_side
def test_an_extension_outlives_the_old_deadline_up_to_max_ttl(shared):
    box = declared(shared, max_ttl="1h", ttl="1h", grace=0)
    ttl, first = expire_in(box, 12)
    box.do("extend", by="10m")
    done = shared.cli("extend", box.name, "20m", "--reason", "tests still running", "--json", check=True)
    assert seconds(json.loads(done.stdout)["expires_at"]) == pytest.approx(first + 1800, abs=0.01)
    refused = shared.cli("extend", box.name, "1h")
    assert (refused.returncode, f"At most {format_duration(1800 - ttl)} more" in refused.stderr) == (1, True)
    box.do("extend", by=1800 - ttl)
    assert [event["reason"] for event in box.events("ttl.extended")] == [None, "tests still running", None]
    time.sleep(max(first + 1 - time.time(), 0))
    assert box.sh("echo alive") == "alive"
    assert not box.events("drift")


@side_by_side
def test_the_ttl_runs_on_while_stopped(shared):
    box = declared(shared, ttl="1h")
    deadline = box.deadline
    box.sh("echo data > /data/kept")
    assert "is stopped" in shared.cli("stop", box.name, check=True).stdout
    assert not is_running(box.container)
    assert not is_running(box.gate)
    assert box.lease()["state"] == box.do("stop")["state"] == "stopped"
    assert json.loads(shared.cli("start", box.name, "--json", check=True).stdout)["state"] == "running"
    assert (box.deadline, box.sh("cat /data/kept")) == (deadline, "data")
    box.do("stop")
    box.lease(ttl=1)
    assert box.until("ttl.expired")[0]["lateness"] == 0
    assert not box.events("sandbox.exited") + box.events("drift")


@pytest.mark.parametrize(
    ("script", "code", "cause"),
    [("exit 3", 3, "failed"), ("exec tail /dev/zero", 137, "out_of_memory")],
)
@side_by_side
def test_an_agent_that_exits_is_reported_with_its_cause(shared, script, code, cause):
    box = declared(shared, command=["sh", "-c", script], limits={"memory": "64m"})
    (event,) = box.until("sandbox.exited")
    assert (event["exit_code"], event["cause"], event["restarting"]) == (code, cause, False)
    assert (box.state, box.cause) == ("stopped", cause)
    eventually(lambda: not is_running(box.gate), PATIENCE)
    assert not box.events("drift")


@side_by_side
def test_a_failing_agent_is_restarted_on_its_data(shared):
    script = "echo >> /data/tries; [ $(wc -l < /data/tries) = 2 ] && exec sleep infinity; exit 1"
    box = on_demand(shared, command=["sh", "-c", script], restart="on-failure")
    deadline = box.deadline
    box.until("sandbox.started", 2)
    assert [event["restarting"] for event in box.events("sandbox.exited")] == [True]
    assert box.sh("until [ $(wc -l < /data/tries) = 2 ]; do sleep 0.1; done; echo again") == "again"
    assert (box.state, box.deadline) == ("running", deadline)


@side_by_side
def test_a_ttl_shorter_than_the_start_ends_as_an_expiry(shared):
    box = on_demand(shared, ttl="0.05s", **GATED)
    box.until("sandbox.removed")
    assert len(box.events("ttl.expired")) == 1
    assert not shared.objects(sandbox=box.name)


@side_by_side
def test_a_weakened_container_is_refused_and_never_started(shared):
    box = Declared(shared)
    for named, weakened in {
        "agent.user": {"user": "0:0"},
        "agent.pid_namespace": {"pid_namespace_of": None},
        "agent.cap_add": {"cap_add": ("NET_RAW",)},
        "agent.env.EXTRA": {"env": {"EXTRA": "1"}},
    }.items():
        with pytest.raises(Refused, match=named):
            box.create(**weakened).lease()
        assert [inspect(name)["State"]["Status"] for name in (box.gate, box.container)] == ["created"] * 2
    box.remove()


@pytest.mark.parametrize(("program", "said"), [("nope", "is not in the image"), ("/etc/hosts", "cannot be executed")])
@side_by_side
def test_a_program_that_cannot_start_is_named(shared, program, said):
    with pytest.raises(InvalidInput, match=f"^The agent's program '{program}' {said}"):
        on_demand(shared, command=[program])


@side_by_side
def test_new_pass_env_values_need_new_containers(shared):
    box = declared(shared, pass_env=["MODEL"], passed={"MODEL": "first-model"})
    box.request["passed"] = {"MODEL": "second-model"}
    with pytest.raises(Refused, match=r"agent\.env\.MODEL differs"):
        box.lease()
    assert box.state == "running"
