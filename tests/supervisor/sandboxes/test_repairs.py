"""Back-off and quarantine, to the second, on the fake backend."""

import itertools

import pytest

from stockade.errors import Conflict, Refused
from stockade_supervisor.backends.base import Lost
from stockade_supervisor.backends.status import Drift, Kind
from tests.support.worlds import in_world

LIMITS = Drift(Kind.LIMITS, "agent.pids", 256, 999)


async def damaged(world, **config):
    """A sandbox that has drifted at the tenth second."""
    world.configure(**config)
    await world.supervise()
    record = await world.declare()
    await world.at(10)
    world.backend.gate(record).damage(LIMITS)
    return record


@in_world
async def test_repairs_slow_down_while_something_undoes_them_and_then_recover(world):
    place = world.backend.gate(await damaged(world))

    async def mended():
        return len(world.events("drift.repaired")) == len(world.events("drift.detected")) and not place.drifts

    for _ in range(10):
        await world.until(mended)
        place.damage(LIMITS)
    await world.at(200)
    times = [at for at, _ in world.story("drift.repaired")]
    pauses = [round(later - earlier) for earlier, later in itertools.pairwise(times)]
    assert pauses == [0, 0, 0, 0, 0, 1, 2, 4, 8, 16]
    assert len(world.events("drift.detected")) == 11
    for second in (200.2, 200.4):
        place.damage(LIMITS)
        await world.at(second)
        assert not place.drifts


@in_world
async def test_what_cannot_be_mended_is_quarantined_until_started(world):
    record = await damaged(world)
    world.backend.refusal = Refused("No such folder.")
    await world.at(100)
    assert world.story()[2:] == [
        (10, "drift.detected"),
        *((at, "drift.repair_failed") for at in (10, 11, 13)),
        *((17, kind) for kind in ("drift.quarantined", "sandbox.quarantined")),
    ]
    assert world.records.require(record.name).cause == "Could not be mended: No such folder."
    assert not world.backend.gate(record).running
    with pytest.raises(Conflict, match="quarantined"):
        await world.rules.lifetimes.extend(record.name, 60, None, "tester")
    with pytest.raises(Refused):
        await world.rules.lifetimes.start(record.name, {}, "tester")

    world.backend.refusal = None
    assert (await world.declare(record.name)).state == "quarantined"
    assert (await world.rules.lifetimes.start(record.name, {}, "tester")).state == "running"
    assert world.backend.gate(record).running


@in_world
async def test_a_repair_that_works_in_time_forgets_the_failures(world):
    record = await damaged(world)
    for begins in (10, 50):
        world.backend.refusal = Refused("Not now.")
        await world.at(begins + 5)
        world.backend.refusal = None
        await world.at(begins + 40)
        world.backend.gate(record).damage(LIMITS)
    assert [at for at, _ in world.story("drift.repaired")] == [17, 57]
    assert world.records.require(record.name).state == "running"


@in_world
async def test_what_needs_a_person_is_not_tried_again(world):
    await damaged(world)
    world.backend.refusal = Lost("The keys are gone.")
    await world.at(100)
    assert world.story("drift") == [(10, "drift.detected"), (10, "drift.quarantined")]


@in_world
async def test_a_backend_that_does_not_answer_counts_as_no_failure(world):
    await damaged(world)
    world.backend.problem = "down"
    await world.at(301)
    world.backend.problem = None
    await world.at(304)
    assert [kind for _, kind in world.story()[2:]] == ["drift.detected", "drift.repaired"]


@in_world
async def test_where_drift_is_only_reported_it_is_reported_once(world):
    record = await damaged(world, drift="report")
    await world.at(600)
    assert (world.story("drift"), world.backend.gate(record).drifts) == ([(10, "drift.detected")], [LIMITS])


@pytest.mark.parametrize(("drift", "state"), [("repair", "quarantined"), ("report", "running")])
@in_world
async def test_lost_data_is_never_made_again(world, drift, state):
    record = await damaged(world, drift=drift)
    world.backend.data.clear()
    await world.at(100)
    assert [event["kind"] for event in world.events("drift.detected")] == ["lost_volume"]
    assert (world.records.require(record.name).state, world.backend.data) == (state, set())


@in_world
async def test_a_stopped_sandbox_that_runs_is_ended_even_where_drift_is_only_reported(world):
    record = await damaged(world, drift="report")
    await world.rules.lifetimes.stop(record.name, "tester")
    await world.backend.converge(record)
    await world.at(100)
    assert [event["kind"] for event in world.events("drift.repaired")] == ["revived"]
    assert not world.backend.gate(record).running


@in_world
async def test_an_agent_that_cannot_be_restarted_is_quarantined_and_still_goes_at_its_deadline(world):
    await world.supervise()
    await world.on_demand(ttl=100, command=["exit", "1", "5"], restart="on-failure")
    world.backend.refusal = Refused("No such folder.")
    await world.at(200)
    assert world.story()[2:] == [(5.4, "sandbox.exited"), (6.4, "sandbox.quarantined"), (100, "sandbox.removed")]
    assert "Could not be restarted" in world.events("sandbox.quarantined")[0]["reason"]
