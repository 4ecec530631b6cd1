"""The order in which runs are admitted, and what is refused."""

import random
from types import SimpleNamespace

import pytest

from stockade.config import Config
from stockade.errors import NoCapacity, Refused
from stockade.outcomes import State
from stockade.spec.sandbox import SandboxSpec
from stockade.spec.units import GIB
from stockade_supervisor.commands import queue as run_queue
from stockade_supervisor.commands.queue import MOST_WAITING_BYTES, RunQueue


class Sandboxes:
    def __init__(self):
        self.on_change, self._records = [], []

    def all(self):
        return self._records

    def hold(self, gibibytes):
        spec = SandboxSpec(limits={"memory": gibibytes * GIB or None})
        state = State.RUNNING if gibibytes else State.STOPPED
        self._records = [SimpleNamespace(name="box", admitted=True, started_at=1, state=state, spec=spec)]
        for listener in self.on_change:
            listener("box")


@pytest.fixture
def sandboxes():
    return Sandboxes()


@pytest.fixture
def make(sandboxes, monkeypatch):
    monkeypatch.setattr(run_queue, "memory_budget", lambda _: 10 * GIB)
    return lambda **ceilings: RunQueue(Config(ceilings=ceilings), sandboxes)


def admitted(*turns):
    return [turn.admitted.done() for turn in turns]


async def test_small_runs_do_not_overtake_a_large_one(make):
    queue = make()
    first, large, small = (queue.join(0, size * GIB) for size in (3, 8, 1))
    assert admitted(first, large, small) == [True, False, False]
    assert "number 2" in queue.obstacle(small)
    queue.leave(first)
    assert (admitted(large, small), queue.memory) == ([True, True], 9 * GIB)


async def test_a_run_that_leaves_frees_those_behind_it(make):
    queue = make()
    _, large, small = (queue.join(0, size * GIB) for size in (3, 8, 1))
    queue.leave(large)
    assert (admitted(large, small), queue.waiting) == ([False, True], 0)


async def test_a_run_that_waits_for_a_sandbox_holds_up_no_other(make, sandboxes):
    queue = make()
    sandboxes.hold(4)
    large, small = queue.join(0, 8 * GIB), queue.join(0, 6 * GIB)
    assert admitted(large, small) == [False, True]
    assert "sandboxes hold" in queue.obstacle(large)
    queue.leave(small)
    assert admitted(large) == [False]
    sandboxes.hold(0)
    assert admitted(large) == [True]


async def test_users_take_turns(make):
    queue, order = make(runs=1), []
    turns = [queue.join(user, 1) for user in (1, 1, 1, 1, 2, 2, 3)]
    while turns:
        [running] = [turn for turn in turns if turn.admitted.done()]
        order.append(running.user)
        turns.remove(running)
        queue.leave(running)
    assert order == [1, 1, 2, 3, 1, 2, 1]


async def test_what_can_never_fit_and_what_is_too_much_for_the_queue(make):
    queue = make(runs=1, queue=2)
    with pytest.raises(Refused, match="raise memory_overcommit"):
        queue.join(0, 10 * GIB + 1)
    queue.join(0, 1)
    queue.join(0, 1, MOST_WAITING_BYTES)
    with pytest.raises(NoCapacity, match="on stdin"):
        queue.join(0, 1, 1)
    queue.join(0, 1)
    with pytest.raises(NoCapacity, match=r"ceilings\.queue"):
        queue.join(0, 1)
    assert (queue.admitted, queue.waiting) == (1, 2)


@pytest.mark.parametrize("seed", range(5))
async def test_the_bounds_hold_and_every_run_gets_its_turn(make, seed):
    rng, queue, turns = random.Random(seed), make(runs=4), []
    for _ in range(1000):
        if turns and rng.random() < 0.48:
            queue.leave(turns.pop(rng.randrange(len(turns))))
        else:
            turns.append(queue.join(rng.randrange(3), rng.choice([1, 1, 1, 4, 10]) * GIB))
        running = [turn.memory for turn in turns if turn.admitted.done()]
        assert len(running) <= 4
        assert sum(running) <= 10 * GIB
        assert bool(running) == bool(turns)
