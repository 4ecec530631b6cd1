"""The rules of pauses, snapshots and forks, on the fake backend."""

import asyncio

import pytest

from stockade.errors import Conflict, NoCapacity, Refused, Unavailable
from stockade_supervisor.records.record import Record
from stockade_supervisor.sandboxes.rows import shown_state
from tests.support.worlds import ACTOR, EPOCH, in_world


@pytest.fixture(autouse=True)
def supervised(world):
    world.runner.run(world.supervise())


def standing(world, record):
    return shown_state(world.records.require(record.name)), world.backend.gate(record).frozen


@in_world
async def test_a_paused_agent_is_thawed_for_its_grace_and_expires_on_time(world):
    record = await world.declare(ttl=100, grace=10, command=["deaf"])
    paused = await world.rules.lifetimes.pause(record.name, "tester")
    assert Record.from_json(paused.to_json()).paused and "paused" not in record.to_json()
    await world.at(89)
    assert standing(world, record) == ("paused", True)
    await world.at(90)
    assert standing(world, record) == ("running", False)
    with pytest.raises(Conflict, match="Too late"):
        await world.rules.lifetimes.pause(record.name, "tester")
    await world.at(100)
    assert world.story("ttl.expired") == [(100, "ttl.expired")]
    with pytest.raises(Conflict, match="is expired"):
        await world.rules.lifetimes.resume(record.name, "tester")


@pytest.mark.parametrize("stops", [False, True])
@in_world
async def test_start_ends_a_pause(world, stops):
    record, lifetimes = await world.on_demand(), world.rules.lifetimes
    await lifetimes.pause(record.name, "tester")
    if stops:
        assert shown_state(await lifetimes.stop(record.name, "tester")) == "stopped"
    await lifetimes.start(record.name, {}, "tester")
    assert standing(world, record) == ("running", False)


@in_world
async def test_snapshots_that_are_taken_at_once_keep_to_the_ceiling(world):
    world.configure(ceilings={"snapshots": 2})
    records = [await world.on_demand() for _ in range(3)]
    takes = (world.rules.snapshots.take(each.name, None, "tester") for each in records)
    *_, last = await asyncio.gather(*takes, return_exceptions=True)
    assert isinstance(last, Refused) and "ceilings.snapshots" in str(last) and len(world.backend.snapshots) == 2


@in_world
async def test_a_fork_has_a_ttl_of_its_own(world):
    record = await world.on_demand(ttl=100, env={"A": "b"})
    await world.at(60)
    (fork,) = await world.rules.snapshots.fork(record.name, 1, None, ACTOR, lambda: False)
    assert (round(fork.deadline - EPOCH), fork.spec, fork.seed) == (160, record.spec, None)


@in_world
async def test_forks_are_made_all_or_none(world, monkeypatch):
    record = await world.on_demand()
    monkeypatch.setattr("stockade_supervisor.capacity.memory_budget", lambda _: 3 * record.spec.limits.memory)
    with pytest.raises(NoCapacity, match="memory"):
        await world.rules.snapshots.fork(record.name, 5, None, ACTOR, lambda: False)
    with pytest.raises(Unavailable, match="caller left"):
        await world.rules.snapshots.fork(record.name, 2, None, ACTOR, lambda: len(world.records.all()) > 1)
    assert [each.name for each in world.records.all()] == list(world.backend.data) == [record.name]
