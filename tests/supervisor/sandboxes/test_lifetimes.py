"""TTLs, idleness, extensions, stops, starts and exits, to the second, on the fake backend."""

import asyncio

import pytest

from stockade.errors import Conflict, InvalidInput, NoCapacity, Refused
from stockade_supervisor.sandboxes.expiry import CROWD, LONGEST_HEAD_START
from tests.support.boxes import OWNER
from tests.support.worlds import EPOCH, in_world

BORN = [(0, "sandbox.created"), (0, "sandbox.started")]


@pytest.fixture(autouse=True)
def supervised(world):
    world.runner.run(world.supervise())


def extend(world, record, seconds):
    return world.rules.lifetimes.extend(record.name, seconds, None, "tester")


def start(world, record):
    return world.rules.lifetimes.start(record.name, {}, "tester")


def state(world, record):
    return world.records.require(record.name).state


@in_world
async def test_expiry_warns_then_terminates_keeps_the_data_and_is_final(world):
    spec = {"ttl": "1h", "grace": 7, "command": ["deaf"]}
    record = await world.declare(**spec)
    place = world.backend.gate(record)
    await world.at(3594)
    with pytest.raises(Conflict, match="Too late"):
        await extend(world, record, 60)
    with pytest.raises(Conflict, match="expiring right now"):
        await start(world, record)
    await world.at(4000)
    assert world.story() == [*BORN, (3293, "ttl.warning"), (3593, "ttl.terminating"), (3600, "ttl.expired")]
    assert (place.terms, place.exit.finished_at) == ([EPOCH + 3593], EPOCH + 3600)
    assert (world.events("ttl.expired")[0]["cause"], world.backend.data) == ("ttl", {record.name})

    for parts in (("first",), ("second",)):
        await world.declare(record.name, parts, **spec | {"ttl": "9h"})
        assert (state(world, record), place.running) == ("expired", False)
        assert "stays so" in world.notices[0]
    assert (await start(world, record)).deadline == pytest.approx(EPOCH + 4000 + 9 * 3600, abs=0.01)
    assert place.running


@in_world
async def test_an_agent_that_obeys_term_expires_at_once(world):
    await world.on_demand(ttl=100, command=["sleep", "900"])
    await world.at(200)
    assert world.story()[-3:] == [(90, "ttl.terminating"), (90, "ttl.expired"), (90, "sandbox.removed")]
    assert (world.records.all(), world.backend.data) == ([], set())


@in_world
async def test_the_ttl_begins_when_the_agent_starts(world):
    world.backend.start_seconds = 40
    assert (await world.on_demand(ttl=30)).deadline == EPOCH + 70
    await world.at(100)
    assert world.story("ttl.expired") == [(70, "ttl.expired")]


@in_world
async def test_a_backend_that_does_not_answer_delays_no_expiry(world):
    record = await world.declare(ttl=60)
    world.backend.problem = "down"
    await world.at(61)
    assert world.story("ttl.expired") == [(60, "ttl.expired")]
    assert not world.backend.gate(record).running


@in_world
async def test_a_backend_that_is_slow_to_notice_delays_the_record_by_seconds(world):
    await world.declare(ttl=60)
    world.backend.halt_seconds = 500
    await world.at(900)
    (expired,) = world.events("ttl.expired")
    assert (63 <= expired["at"] < 63.5, expired["lateness"]) == (True, 0.1)


@pytest.mark.parametrize(("count", "head_start"), [(CROWD, 0), (CROWD + 20, 0.6), (CROWD + 120, LONGEST_HEAD_START)])
@in_world
async def test_the_gates_of_a_crowd_get_a_head_start_unless_the_agent_is_paused(world, monkeypatch, count, head_start):
    world.configure(ceilings={"sandboxes": 1000}, memory_overcommit=1000)
    records = [await world.declare(ttl=60, limits={"memory": "64m"}) for _ in range(count)]
    paused = world.records.insist(records[-1].name, paused=True)
    halts, halt = {}, world.backend.halt

    async def noted(record):
        halts[record.name] = world.clock() - record.deadline
        return await halt(record)

    monkeypatch.setattr(world.backend, "halt", noted)
    world.backend.halt_seconds = 1
    await world.at(70)
    assert halts.pop(paused.name) == pytest.approx(0, abs=0.02)
    assert max(halts.values()) == pytest.approx(head_start, abs=0.04)
    assert [state(world, record) for record in records] == ["expired"] * count


@pytest.mark.parametrize(("use", "last_used"), [("none", 0), ("exec", 100), ("traffic", 25), ("extension", 20)])
@in_world
async def test_the_idle_timeout_counts_from_the_last_use(world, use, last_used):
    record = await world.on_demand(idle_timeout=30)
    await world.at(20)
    if use == "exec":
        await world.exec(record.name, "sleep", "80", timeout=90, through=world.rules.execs.execute)
    elif use == "traffic":
        await world.at(25)
        world.backend.gate(record).mark_used()
    elif use == "extension":
        await extend(world, record, 1)
    await world.at(200)
    assert [(event["at"], event["cause"]) for event in world.events("ttl.expired")] == [(last_used + 30, "idle")]


@pytest.mark.parametrize(
    ("spec", "config", "bound"), [({"max_ttl": 400}, {}, "its max_ttl"), ({}, {"ceilings": {"ttl": 400}}, "ceiling")]
)
@in_world
async def test_extensions_add_up_to_a_bound_and_bring_a_new_warning(world, spec, config, bound):
    world.configure(**config)
    record = await world.on_demand(ttl=100, **spec)
    await world.at(90)
    await extend(world, record, 200)
    with pytest.raises(Refused, match=rf"{bound}.* At most 1m40s more"):
        await extend(world, record, 101)
    await extend(world, record, 100)
    await world.at(500)
    assert [at for at, kind in world.story("ttl") if kind != "ttl.extended"] == [80, 380, 400]


@pytest.mark.parametrize(
    ("ahead", "latency", "wins"), [(0.3, 0, True), (0.2, 0, False), (0.3, 0.1, False), (0.3, 1, False), (2, 1, True)]
)
@in_world
async def test_an_extension_wins_only_if_the_gate_has_it_in_time(world, ahead, latency, wins):
    record = await world.declare(ttl=60)
    place = world.backend.gate(record)
    await world.at(60 - ahead)
    place.latency = latency
    (answer,) = await asyncio.gather(extend(world, record, 60), return_exceptions=True)
    assert isinstance(answer, Conflict) != wins
    await world.at(200)
    assert place.exit.finished_at == pytest.approx(EPOCH + (120 if wins else 60), abs=0.01)
    assert (len(world.events("ttl.extended")), len(world.events("ttl.expired")), world.events("drift")) == (wins, 1, [])


@in_world
async def test_the_ttl_runs_on_while_stopped(world):
    record = await world.declare(ttl=100)
    await world.rules.lifetimes.stop(record.name, "tester")
    assert (await world.declare(record.name, ("second",), ttl=100)).state == "stopped"
    await world.at(40)
    assert (await start(world, record)).deadline == record.deadline
    assert world.backend.gate(record).running
    await world.rules.lifetimes.stop(record.name, "tester")
    await world.at(200)
    assert [(event["at"], event["lateness"]) for event in world.events("ttl.expired")] == [(100, 0)]
    assert not world.events("sandbox.exited") + world.events("drift")


@pytest.mark.parametrize(("ttl", "ends"), [(500, 550), (10, 60), (5, 58)])
@in_world
async def test_a_new_ttl_counts_from_the_same_start_and_keeps_extensions(world, ttl, ends):
    record = await world.declare(ttl=100)
    await extend(world, record, 50)
    await world.at(58)
    await world.declare(record.name, ttl=ttl)
    await world.at(900)
    assert world.story("ttl.expired") == [(ends, "ttl.expired")]


@in_world
async def test_a_sandbox_that_pulumi_has_let_go_is_not_mended_and_still_expires(world):
    record = await world.declare(ttl=100)
    await world.rules.deployments.end_lease(record.name, OWNER)
    await world.at(200)
    assert world.story() == [*BORN, (100, "ttl.expired")]


@pytest.mark.parametrize(("code", "restart", "cause"), [(0, "on-failure", "completed"), (3, "never", "failed")])
@in_world
async def test_an_agent_that_exits_is_stopped_with_its_cause(world, code, restart, cause):
    record = await world.declare(command=["exit", str(code), "10"], restart=restart)
    await world.at(100)
    assert world.story() == [*BORN, (10.4, "sandbox.exited")]
    assert (state(world, record), world.records.require(record.name).cause) == ("stopped", cause)
    assert world.backend.gate(record).deadline is None


@in_world
async def test_an_agent_that_fails_at_once_is_never_called_running(world):
    with pytest.raises(InvalidInput, match="failed with exit code 3"):
        await world.on_demand(command=["exit", "3", "0.5"])
    assert (world.records.all(), world.backend.data) == ([], set())


@pytest.mark.parametrize(("lives", "pauses"), [(2, [1, 2, 4, 8, 16, 32, 60, 60]), (61, [1] * 8)])
@in_world
async def test_restarts_back_off_unless_the_agent_lasted_a_minute(world, lives, pauses):
    record = await world.on_demand(ttl=600, grace=0, command=["exit", "1", str(lives)], restart="on-failure")
    await world.at(599)
    assert world.records.require(record.name).deadline == record.deadline
    exits, starts = world.story("sandbox.exited"), world.story("sandbox.started")[1:]
    assert [round(again - ended) for (ended, _), (again, _) in zip(exits, starts, strict=False)][:8] == pauses
    await world.at(700)
    assert world.story()[-2:] == [(600, "ttl.expired"), (600, "sandbox.removed")]


@in_world
async def test_a_creation_waits_for_room(world):
    world.configure(ceilings={"sandboxes": 1})
    await world.on_demand(ttl=60)
    with pytest.raises(NoCapacity, match="Waited 10 s"):
        await world.on_demand(wait=10)
    assert (await world.on_demand(wait=100)).started_at == pytest.approx(EPOCH + 60, abs=0.21)
