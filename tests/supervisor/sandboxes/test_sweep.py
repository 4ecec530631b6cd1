"""The sweep reaches every sandbox, at a cost that does not grow with their number."""

import asyncio
from collections import Counter
from types import SimpleNamespace

from stockade_supervisor.backends.docker.sandboxes.events import SWEEP_SIZE, Watcher
from stockade_supervisor.tasks import cancel


async def test_sandboxes_take_turns_and_each_round_searches_for_strays():
    records = [SimpleNamespace(name=f"box-{number}") for number in range(SWEEP_SIZE * 5 // 2)]
    looks, searches = [], []

    def wake(name):
        looks.append((watcher.last_sweep, name))
        return asyncio.create_task(asyncio.sleep(0))

    services = SimpleNamespace(
        config=SimpleNamespace(sweep_interval=0.01),
        records=SimpleNamespace(all=lambda: records, lock=lambda _: asyncio.Lock()),
    )

    async def clear():
        searches.append(watcher.last_sweep)

    watcher = Watcher(services, SimpleNamespace(wake=wake, strays=SimpleNamespace(clear=clear)), print)
    searching = asyncio.create_task(watcher.clear_strays())
    sweeping = asyncio.create_task(watcher.sweep())
    while len(looks) < 2 * len(records) and not sweeping.done():
        await asyncio.sleep(0.001)
    await cancel(sweeping)
    await cancel(searching)
    sweeps, names = zip(*looks[: 2 * len(records)], strict=True)
    assert list(Counter(sweeps).values()) == [SWEEP_SIZE] * 5
    assert Counter(names) == {record.name: 2 for record in records}
    assert len([when for when in searches if when in sweeps]) == 2
