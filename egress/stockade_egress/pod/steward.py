"""The process in the gate's container that serves supervisors. It stands in for the folders of a Docker host."""

import asyncio
import contextlib
import json
import os
import signal
import socket
from typing import Any

from stockade_egress.layout import DEADLINE_FILE, SPOOL_DIR
from stockade_egress.pod import layout, wire
from stockade_egress.pod.agent import Ended
from stockade_egress.pod.operations import Operations
from stockade_egress.pod.streams import read_some, write_all
from stockade_egress.watch import signal_changes

_MOST_LINKS = 4
"""A link whose supervisor is cut off stays open for long, so the oldest makes way."""
_LAST_WORD_SECONDS = 0.05


class Link:
    """One supervisor's requests, which are served all at once."""

    def __init__(self, operations: Operations, holder: socket.socket) -> None:
        self._operations, self._holder = operations, holder
        self._input, self._output = socket.recv_fds(holder, 1, 2)[1]
        for descriptor in (self._input, self._output):
            os.set_blocking(descriptor, False)
        self._sending = asyncio.Lock()

    async def serve(self) -> None:
        unpacker, requests = wire.Unpacker(), set[asyncio.Task[None]]()
        try:
            while data := await read_some(self._input):
                for fields, payload in unpacker.feed(data):
                    requests.add(task := asyncio.create_task(self._answer(fields, payload)))
                    task.add_done_callback(requests.discard)
        finally:
            for task in requests:
                task.cancel()
            await asyncio.gather(*requests, return_exceptions=True)
            os.close(self._input)
            os.close(self._output)
            self._holder.close()
            if self._operations.tether is self:
                await self._operations.op_delete(self, b"", "control", DEADLINE_FILE)
            await self._operations.abandon(self)

    async def _answer(self, fields: dict[str, Any], payload: bytes) -> None:
        number, data = fields.pop("id"), b""
        try:
            operation = getattr(self._operations, f"op_{fields.pop('op')}")
            reply, data = await operation(self, payload, **fields) or ({}, b"")
        except Ended:
            reply = {"error": "ended"}
        except Exception as error:
            reply = {"error": repr(error)[:300]}
        async with self._sending:
            with contextlib.suppress(OSError):
                await write_all(self._output, wire.pack(reply | {"id": number}, data))


async def _accept(operations: Operations, door: socket.socket) -> None:
    links: list[asyncio.Task[None]] = []
    while True:
        holder = (await asyncio.get_running_loop().sock_accept(door))[0]
        holder.settimeout(5)
        with contextlib.suppress(OSError, ValueError):
            links = [
                *(each for each in links if not each.done()),
                asyncio.create_task(Link(operations, holder).serve()),
            ]
        for old in links[:-_MOST_LINKS]:
            old.cancel()


async def _serve() -> None:
    loop, stopping, operations = asyncio.get_running_loop(), asyncio.Event(), Operations()
    loop.add_signal_handler(signal.SIGTERM, stopping.set)
    loop.add_signal_handler(signal.SIGIO, operations.announce)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal_changes(SPOOL_DIR, writes=True)
    door = socket.create_server(layout.SOCKET, family=socket.AF_UNIX)
    door.setblocking(False)
    accepting = asyncio.create_task(_accept(operations, door))
    # An agent whose timeouts nobody can keep is ended with its gate, by the kubelet.
    tending = asyncio.create_task(operations.agent.tend(operations.is_busy))
    tending.add_done_callback(lambda _: stopping.set())
    await stopping.wait()
    accepting.cancel()
    operations.ended = await operations.agent.end()
    print(layout.STATE_LINE + json.dumps(operations.snapshot()), flush=True)
    operations.announce()
    await asyncio.sleep(_LAST_WORD_SECONDS)
    os._exit(0)


def run() -> None:
    """Serve until TERM, and then end the agent."""
    asyncio.run(_serve())
