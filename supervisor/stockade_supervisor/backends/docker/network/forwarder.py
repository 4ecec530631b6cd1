"""Connects the supervisor to a port on a sandbox's loopback, whether the sandbox has a network or not.

A socket stays in the network in which it was made. So a helper makes a batch in the agent's, hands them over and exits.
The image needs no tools for that, and no byte passes through Docker.
"""

import asyncio
import contextlib
import socket
import tempfile
from pathlib import Path

from stockade.errors import Conflict, Unavailable
from stockade.host.home import short_address
from stockade.plan import Mount
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.transport import EngineRefused
from stockade_supervisor.backends.docker.helpers.launcher import PYTHON, Helpers
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Records

_BATCH = 64
_KEPT_SECONDS = 120
_HELPER_SECONDS = 30
_DIAL_SECONDS = 10
_INBOX = "/inbox"
_MAKER = f"""
import socket
made, out = [socket.socket() for _ in range({_BATCH})], socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
out.connect("{_INBOX}/socket")
socket.send_fds(out, [b"."], [each.fileno() for each in made])
print("done")
"""

_Life = tuple[str, float]
"""An agent's container, and when it started. Each start has another network."""


class DockerForwarder:
    """The `Forwarder` of a Docker engine."""

    def __init__(self, engine: Engine, helpers: Helpers, records: Records) -> None:
        self._engine, self._helpers, self._records = engine, helpers, records
        self._spare: dict[_Life, list[socket.socket]] = {}

    async def connect(self, record: Record, port: int) -> socket.socket:
        name, sock = record.name, await self._take(Placed.of(record))
        with contextlib.ExitStack() as on_failure:
            on_failure.enter_context(sock).setblocking(False)
            try:
                async with asyncio.timeout(_DIAL_SECONDS):
                    await asyncio.get_running_loop().sock_connect(sock, ("127.0.0.1", port))
            except OSError as error:
                raise Conflict(
                    f"Nothing in {name} accepts connections on port {port}. "
                    "Start its server, and have it listen on 127.0.0.1 or 0.0.0.0."
                ) from error
            on_failure.pop_all()
        return sock

    async def _take(self, box: Placed) -> socket.socket:
        async with self._records.lock(f"ports of {box.name}"):
            agent = await self._engine.containers.inspect(str(box.agent_id))
            not_running = Conflict(f"The agent of {box.name} is not running. See `stockade inspect {box.name}`.")
            if not (agent and agent.alive):
                raise not_running
            if agent.settings["network_namespace"] != "own":
                raise Conflict(f"{box.name} shares another's network. See `stockade verify {box.name}`.")
            if not self._spare.get(life := (agent.id, agent.started_at)):
                try:
                    batch = self._spare[life] = await self._made(box)
                except EngineRefused as error:
                    raise not_running from error
                asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._drop, life, batch)
            return self._spare[life].pop()

    async def _made(self, box: Placed) -> list[socket.socket]:
        with (
            tempfile.TemporaryDirectory(dir=box.claim.folder, ignore_cleanup_errors=True) as folder,
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as inbox,
        ):
            with short_address(path := Path(folder, "socket")) as address:
                inbox.bind(address)
            # The helper is another user. The sandbox's own folder keeps the host's users out.
            path.chmod(0o666)
            path.parent.chmod(0o711)
            joined = {"network_namespace_of": box.agent_id, "mounts": (Mount(folder, _INBOX),)}
            planned = self._helpers.plan(box.terms.gate_image.id, (*PYTHON, _MAKER), **joined)
            await self._helpers.run(planned, _HELPER_SECONDS)
            numbers = socket.recv_fds(inbox, 1, _BATCH)[1]
        if not numbers:
            raise Unavailable("The supervisor has too many open files. Close some connections, or raise its limit.")
        made = [socket.socket(fileno=number) for number in numbers]
        for each in made:
            each.set_inheritable(False)
        return made

    def _drop(self, life: _Life, batch: list[socket.socket]) -> None:
        if self._spare.get(life) is batch:
            del self._spare[life]
        for sock in batch:
            sock.close()
