"""Connects the supervisor to a port on a pod's loopback, through its steward."""

import asyncio
import contextlib
import socket

from stockade.errors import Conflict, StockadeError
from stockade_egress.pod.wire import PIECE_BYTES
from stockade_supervisor.backends.kubernetes.execs.execs import PodExecs
from stockade_supervisor.backends.kubernetes.execs.process import Remote
from stockade_supervisor.backends.kubernetes.links.answers import Dialled
from stockade_supervisor.backends.progress import new_id
from stockade_supervisor.records.record import Record
from stockade_supervisor.tasks import Tasks, cancel

_LOOK_SECONDS = 5.0


class PodForwarder:
    """The `Forwarder` of a cluster."""

    def __init__(self, execs: PodExecs) -> None:
        self._execs, self._carriers = execs, Tasks()

    async def connect(self, record: Record, port: int) -> socket.socket:
        remote = Remote(await (await self._execs.running(record)).linked(), new_id())
        if not (await remote.link.ask(Dialled, "dial", name=remote.name, port=port))[0].connected:
            raise Conflict(
                f"Nothing in {record.name} accepts connections on port {port}. "
                "Start its server, and have it listen on 127.0.0.1 or 0.0.0.0."
            )
        theirs, ours = socket.socketpair()
        ours.setblocking(False)
        self._carriers.spawn(_carry(remote, ours), f"forward to {record.name}")
        return theirs

    async def close(self) -> None:
        await self._carriers.finish(0)


async def _carry(remote: Remote, ours: socket.socket) -> None:
    jobs = [asyncio.create_task(job(remote, ours)) for job in (_inward, _outward)]
    try:
        with contextlib.suppress(OSError, StockadeError):
            await asyncio.gather(*jobs)
    finally:
        await cancel(*jobs)
        ours.close()
        await remote.close()


async def _inward(remote: Remote, ours: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    while (data := await loop.sock_recv(ours, PIECE_BYTES)) and await remote.write(data):
        pass
    await remote.write(b"", close=True)
    # A caller that has only ended its input still reads. Sending nothing fails once it has gone altogether.
    while ours.send(b"") == 0 and remote.link.is_open and not remote.is_drained:
        await asyncio.sleep(_LOOK_SECONDS)


async def _outward(remote: Remote, ours: socket.socket) -> None:
    while not remote.is_drained:
        for _, _, data in remote.pieces(await remote.pull()):
            await asyncio.get_running_loop().sock_sendall(ours, data)
    ours.shutdown(socket.SHUT_WR)
