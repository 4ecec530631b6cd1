"""An engine that restarts, hangs, or loses its stream of events."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from stockade import Sandbox
from stockade.errors import EngineUnavailable, StockadeError
from tests.support.boxes import GATED, PATIENCE, Declared, declared, is_running, on_demand, seconds
from tests.support.commands import settled
from tests.support.deadlines import expire_in
from tests.support.drifts import weaknesses
from tests.support.engine_relay import EngineRelay
from tests.support.second_engine import second_engine
from tests.support.site import Site, docker, eventually, inspect

pytestmark = pytest.mark.docker


@pytest.fixture
def relay():
    with EngineRelay() as made:
        yield made


def test_drift_is_mended_when_events_are_dropped_or_stall(relay, tmp_path):
    relay.drop = "/events"
    # No sweep is due in this test, so only the one that a lost stream brings about can find the drift.
    with Site(tmp_path, {"sweep_interval": "1h"}, DOCKER_HOST=relay.url) as site:
        box = on_demand(site)
        docker("update", "--cpus=2", box.container)
        box.until("drift.repaired", field="agent.cpus")

        relay.hang, relay.drop = "/events", None
        site.configure(sweep_interval="1s")
        box.sh("true")
        eventually(lambda: relay.held)
        docker("update", "--pids-limit=999", box.container)
        box.until("drift.repaired", field="agent.pids")
        assert len(box.events("drift.detected")) == 2


def test_a_process_ends_with_its_agent_though_docker_names_it_late_and_never_hangs_up(relay, tmp_path):
    with Site(tmp_path, {"pool": {"size": 0}}, DOCKER_HOST=relay.url), Sandbox.create() as box:
        relay.leak, relay.edits = r"/exec/\w+/start", [(rb'"Pid":\d+}', b'"Pid":0}')] * 2
        process = box.spawn(["sleep", "600"])
        docker("kill", box.info().container)
        assert "ended while the process ran" in process.wait(20).reason
        assert not relay.edits


def test_a_snapshots_files_keep_their_modes_when_the_gate_starts_only_at_the_second_try(relay, tmp_path):
    with Site(tmp_path, {"pool": {"size": 0}}, DOCKER_HOST=relay.url) as site:
        source = on_demand(site)
        source.sh("touch ~/suid; chmod 4755 ~/suid")
        box = Declared(site, snapshot=source.do("snapshots")["name"]).create()
        relay.refusals = {f"/{box.request['gate_id']}/start": "not now"}
        with pytest.raises(StockadeError, match="not now"):
            box.lease()
        relay.refusals = {}
        box.lease()
        assert box.sh("stat -c %a ~/suid").strip() == "4755"


def test_a_hung_call_holds_up_neither_other_sandboxes_nor_the_deadline(relay, tmp_path):
    with Site(tmp_path, {"sweep_interval": "0.5s"}, DOCKER_HOST=relay.url) as site:
        other, stuck = on_demand(site), declared(site)
        agent = stuck.container
        _, deadline = expire_in(stuck, 8)
        # Without events, only the sweep can find the other's drift.
        # The test asks for the agent by name, so its own looks get through.
        relay.hang = f"/containers/{inspect(agent)['Id']}/json|/events"
        eventually(lambda: any("/containers/" in line for line in relay.held))
        docker("update", "--cpus=2", other.container)
        other.until("drift.repaired")
        assert not stuck.events("ttl.expired"), "its look is still hanging"
        time.sleep(max(deadline - time.time(), 0))
        eventually(lambda: not is_running(agent), PATIENCE)
        relay.hang = None
        assert len(stuck.until("ttl.expired")) == 1


def test_a_deadline_that_comes_while_a_new_gate_starts_ends_as_an_expiry(relay, tmp_path):
    with Site(tmp_path, {"pool": {"size": 0}}, DOCKER_HOST=relay.url) as site, ThreadPoolExecutor() as pool:
        box = declared(site, grace=0, **GATED)
        site.call("DELETE", f"leases/{box.name}", {"owner": box.owner})
        relay.hang = f"/{box.create().request['gate_id']}/start"
        leasing = pool.submit(expire_in, box, 8)
        eventually(lambda: relay.held, PATIENCE)
        time.sleep(max(box.deadline - time.time(), 0))
        relay.hang = None
        leasing.result()
        box.until("ttl.expired")
        assert inspect(box.container)["State"]["Status"] == "created"
        box.lease(ttl="1h")
        box.do("start")
        assert box.sh("echo again") == "again"


def test_a_deadline_that_comes_while_a_gate_takes_new_rules_ends_as_an_expiry(tmp_path):
    with Site(tmp_path, {"pool": {"size": 0}, "drift": "report"}) as site, ThreadPoolExecutor() as pool:
        box = declared(site, grace=0, **GATED)
        _, deadline = expire_in(box, 8)
        docker("pause", box.gate)
        leasing = pool.submit(box.lease, egress={"allow": ["other.test"]})
        time.sleep(max(deadline - time.time(), 0))
        docker("kill", box.gate, check=False)
        leasing.result()
        assert box.until("ttl.expired")[0]["cause"] == "ttl"


def test_the_wait_for_a_hung_call_is_not_counted_as_the_agents_lateness(relay, tmp_path):
    with Site(tmp_path, {"sweep_interval": "0.5s"}, DOCKER_HOST=relay.url) as site:
        box = declared(site)
        agent = inspect(box.container)["Id"]
        _, deadline = expire_in(box, 8)
        box.look()
        relay.hang = f"/containers/{agent}/json"
        # The look is given up long after the deadline, and the expiry's own call hangs in turn.
        eventually(lambda: relay.held and time.time() > deadline + 5)
        held = len(relay.held)
        eventually(lambda: len(relay.held) > held, PATIENCE)
        time.sleep(5)
        relay.hang = None
        (expiry,) = box.until("ttl.expired")
        ended = seconds(inspect(agent)["State"]["FinishedAt"])
        assert expiry["lateness"] == pytest.approx(max(ended - deadline, 0), abs=0.01)


def test_an_expiry_is_recorded_on_the_kernels_word_while_docker_is_slow(relay, tmp_path):
    with Site(tmp_path, {"sweep_interval": "1h"}, DOCKER_HOST=relay.url) as site:
        box = on_demand(site, ttl=15)
        gate = inspect(box.gate)["Id"]
        box.until("ttl.warning")
        time.sleep(1)
        relay.hang = f"/containers/{gate}/"
        (expiry,) = box.until("ttl.expired")
        assert expiry["lateness"] > 0, "giving up on Docker would have recorded no time of death"
        assert relay.held
        relay.hang = None
        box.until("sandbox.removed")
        assert (len(box.events("ttl.expired")), box.events("drift")) == (1, [])


def test_a_container_that_an_engines_death_has_wedged_is_replaced(relay, tmp_path):
    with Site(tmp_path, DOCKER_HOST=relay.url) as site:
        box = on_demand(site, **GATED)
        box.sh("echo data > /data/kept")
        deadline = box.deadline
        for count, role in enumerate(("gate", "container"), 1):
            wedged = inspect(getattr(box, role))["Id"]
            relay.refusals[f"/containers/{wedged}/start"] = f"task {wedged}: already exists"
            docker("kill", box.gate)
            box.until("drift.repaired", count, field="gate.state")
            assert (inspect(wedged), weaknesses(site.row(box.name))) == (None, [])
        assert (box.sh("cat /data/kept"), box.deadline) == ("data", deadline)


def test_sandboxes_come_back_after_an_engine_restart_unless_they_are_over(tmp_path):
    with second_engine() as engine, Site(tmp_path, DOCKER_HOST=engine.url) as site:
        lasting, stopped = on_demand(site, **GATED), on_demand(site)
        lasting.sh("echo data > /data/kept")
        stopped.do("stop")
        deadline, brief = lasting.deadline, declared(site, ttl=8)
        supervisor = site.supervisor()

        engine.stop()
        eventually(lambda: not site.call("GET", "status")["engine_up"])
        with pytest.raises(EngineUnavailable):
            site.create()
        brief.until("ttl.expired")
        engine.start()

        lasting.until("drift.repaired", field="agent.state")
        assert weaknesses(site.row(lasting.name)) == []
        assert (lasting.sh("cat /data/kept"), lasting.deadline) == ("data", deadline)
        assert not site.events("sandbox.exited")
        assert not site.events("drift.repair_failed"), "a repair began on the engine that was shutting down"
        assert not any(map(is_running, (brief.container, brief.gate, stopped.container, stopped.gate)))
        assert (len(brief.events("ttl.expired")), site.supervisor()) == (1, supervisor)
        # Docker hangs if a container is paused while an exec starts in it.
        settled(site, "exec")
        docker("pause", lasting.container)
        lasting.until("drift.repaired", kind="paused")
