"""The sweep reaches every sandbox, at a cost that does not grow with their number."""

from collections import Counter

from stockade_supervisor.sandboxes.sweep import SWEEP_SIZE
from tests.support.worlds import EPOCH, in_world


@in_world
async def test_sandboxes_take_turns_and_each_round_searches_for_strays(world):
    world.configure(sweep_interval=10, ceilings={"sandboxes": 100})
    names = [(await world.on_demand(limits={"memory": "64m"})).name for _ in range(SWEEP_SIZE * 5 // 2)]
    await world.spawn(world.rules.sweeper.sweep())
    await world.at(49)
    times, looked = zip(*world.backend.looks, strict=True)
    assert Counter(times) == {EPOCH + second: SWEEP_SIZE for second in range(0, 50, 10)}
    assert Counter(looked) == dict.fromkeys(names, 2)
    assert world.rules.sweeper.checks == len(looked)
    assert world.backend.stray_searches == [EPOCH, EPOCH + 20]
