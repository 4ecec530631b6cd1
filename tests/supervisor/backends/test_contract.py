"""What the rules rely on, held on the fake backend and on each real one. Nothing mends or expires meanwhile."""

import asyncio
import json

import pytest

from stockade.errors import Conflict
from stockade.spec import SandboxSpec
from stockade_supervisor.backends.base import Lost
from stockade_supervisor.backends.status import Drift, Kind
from stockade_supervisor.records.record import Record
from tests.support import cluster
from tests.support.boxes import GATED
from tests.support.site import docker, unique
from tests.support.worlds import in_world

WORLDS = ["kubernetes"] if cluster.API_ADDRESS else ["fake", pytest.param("docker", marks=pytest.mark.docker)]
pytestmark = pytest.mark.parametrize("world", WORLDS, indirect=True)

# A pod's PID limit is its node's, so there it is the memory limit.
LIMITS = Drift(Kind.LIMITS, *(("agent.memory", 1 << 30, 2 << 30) if cluster.API_ADDRESS else ("agent.pids", 256, 999)))
# By backend, how somebody else raises that limit.
LOOSEN = {
    "fake": lambda backend, record: backend.gate(record).damage(LIMITS),
    "docker": lambda backend, record: docker("update", "--pids-limit=999", backend.names(record)["container"]),
    "kubernetes": lambda backend, record: cluster.resize(backend.names(record)["container"], memory="2Gi"),
}


async def ended(world, record):
    async def look():
        seen = await world.backend.observe(record)
        return seen.exit and seen

    return await world.until(look)


@in_world
async def test_a_life_from_creation_to_purge(world):
    backend, asked = world.backend, world.clock()
    record = await world.on_demand(ttl=3600)
    assert asked <= record.started_at == record.deadline - 3600 <= world.clock()
    seen = await backend.observe(record)
    assert (seen.alive, seen.agent_alive, seen.exit, seen.drifts) == (True, True, None, ())
    assert backend.names(record).keys() == {"container", "gate", "timer", "network", "outer_network", "volume"}
    assert "/data" in backend.layout(record).kept

    asked = world.clock()
    assert asked <= await backend.halt(record) <= world.clock()
    assert not (await backend.observe(record)).alive
    assert not await backend.is_running(record)
    with pytest.raises(Conflict, match="not running"):
        await world.exec(record, "echo", "never")

    # The record alone says where it is.
    stored = Record.from_json(json.loads(json.dumps(record.to_json())))
    assert (stored.backend, (await backend.converge(stored)).deadline) == (backend.name, record.deadline)
    assert await backend.is_running(record)
    assert not backend.is_gone(record)

    for _ in range(2):
        await backend.remove(record)
    assert not (await backend.observe(record)).alive
    assert await backend.has_data(record.name)
    assert [await backend.purge(record.name) for _ in range(2)] == [True, False]
    assert (await backend.observe(record)).drift(Kind.LOST_VOLUME)
    with pytest.raises(Lost):
        await backend.converge(record)
    assert not await backend.has_data(record.name)


@in_world
async def test_the_gate_alone_ends_the_agent(world):
    backend, record = world.backend, await world.on_demand()
    gate = backend.gate(record)
    await gate.set_deadline(later := record.deadline + 60)
    assert gate.latest_deadline(record.deadline) == pytest.approx(later, abs=0.001)
    assert gate.latest_deadline(later + 1) == later + 1

    await gate.set_deadline(deadline := round(world.clock() + 0.5, 3))
    ending = (await ended(world, record)).exit
    assert (ending.finished_at >= deadline, ending.code) == (True, 137)

    async def gate_has_ended():
        return not (await backend.observe(record)).alive

    await world.until(gate_has_ended)
    assert not (await backend.observe(record)).exit.by_itself

    await backend.converge(record)
    assert await backend.is_running(record)
    await gate.revoke()

    async def is_gone():
        return backend.is_gone(record)

    await world.until(is_gone)


@in_world
async def test_an_agents_own_exit_is_told_with_its_output(world):
    record = await world.on_demand(command=["echo", "last"], restart="on-failure")
    ending = (await ended(world, record)).exit
    assert (ending.code, ending.out_of_memory) == (0, False)
    assert [event["cause"] for event in world.events("sandbox.exited")] == ["completed"]
    assert [data async for _, data in world.backend.logs(record)] == [b"last\n"]


@in_world
async def test_an_exec_has_output_a_code_and_a_timeout(world):
    record = await world.on_demand()
    ending, printed = await world.exec(record, "echo", "hello")
    assert (ending.outcome, ending.exit_code, printed) == ("exited", 0, "hello\n")
    assert (await world.exec(record, "sh", "-c", "exit 3"))[0].exit_code == 3
    assert (await world.exec(record, "sleep", "600", timeout=0.2))[0].outcome == "timed_out"
    assert await world.backend.is_running(record)


@in_world
async def test_drift_is_announced_seen_and_mended_in_place(world):
    backend, record, changed = world.backend, await world.on_demand(), asyncio.Queue()
    await world.spawn(backend.changes(changed.put_nowait, lambda: None))
    LOOSEN[backend.name](backend, record)
    async with asyncio.timeout(90):
        # On a cluster, the start's own last news may come first.
        while True:
            assert await changed.get() == record.name
            if (seen := await backend.observe(record)).drifts or not cluster.API_ADDRESS:
                break
    assert seen.drifts == (LIMITS,)
    seen = await backend.observe(await backend.converge(record, seen))
    assert (seen.drifts, seen.agent_alive) == ((), True)


@in_world
async def test_a_gate_takes_new_rules_and_remembers_use(world):
    gate = world.backend.gate(await world.on_demand(**GATED))
    before = gate.status().revision
    await gate.configure(SandboxSpec(egress={"allow": ["other.test"]}), None, wait=True)
    assert gate.status().revision not in (None, before)
    assert gate.last_activity() == 0
    # A file's time comes from a coarser clock.
    earliest = world.clock() - 1
    gate.mark_used()
    assert earliest <= gate.last_activity() <= world.clock()


@in_world
async def test_a_name_is_held_until_its_block_fails(world):
    name = unique()

    async def reserve():
        async with world.backend.reserve(name, "owner", networked=True):
            pass

    with pytest.raises(ZeroDivisionError):
        async with world.backend.reserve(name, "owner", networked=True):
            raise ZeroDivisionError
    await reserve()
    with pytest.raises(Conflict, match="taken"):
        await reserve()
