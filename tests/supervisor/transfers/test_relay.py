"""A transfer that is stuck ends; one that waits for a slow caller does not."""

import asyncio
from types import SimpleNamespace

from stockade.client.wire import Frame
from stockade_supervisor.transfers.relay import Relay
from stockade_supervisor.transfers.scripts import READY, Script


async def test_only_the_scripts_own_silence_counts():
    async def slow_reader(source, data):
        await asyncio.sleep(0.6)

    caller = SimpleNamespace(actor=None, gone=False, cancelled=asyncio.Future(), output=slow_reader)
    relay = Relay(caller, Script("", patience=0.1))
    watching = asyncio.create_task(relay.watch())
    await relay.output(Frame.STDOUT, READY + b"data")
    assert not relay.cancelled.done()
    await watching
    assert "no progress" in relay.cancelled.result()
