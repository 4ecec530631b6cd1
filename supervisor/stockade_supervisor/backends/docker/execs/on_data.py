"""Runs a command in a helper container, which sees only the sandbox's volumes."""

import contextlib
import dataclasses
import os
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from stockade.client.wire import Frame
from stockade.errors import Conflict, NotFound
from stockade.plan import Mount, profile
from stockade_egress.trailers import TrailerFilter
from stockade_supervisor.backends.copying.programs import kept_volumes
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.helpers.attached import Attached
from stockade_supervisor.backends.docker.helpers.launcher import Helpers
from stockade_supervisor.backends.docker.images.store import ImageStore
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.docker.storage.kept import KeptData
from stockade_supervisor.backends.docker.storage.volumes import Storage
from stockade_supervisor.backends.ending import Ending, exited
from stockade_supervisor.backends.process import Channel, Span, supervise
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Records

# Soon after an exit, Docker drops what a slow reader has left in the pipe. So a helper waits until its trailer is read.
_AWAIT_READER = '"$@" </dev/null; code=$?; printf "\\001%s \\n" "$0"; read -r _; exit $code'


_Access = tuple[dict[str, Any], AbstractAsyncContextManager[None]]
"""How a helper departs from the usual one, and the block within which it can be started."""


class _Helper:
    span: Span | None = None

    def __init__(self, attached: Attached, token: str) -> None:
        self._attached = attached
        self._trailer = TrailerFilter(token.encode())

    async def pump(self, channel: Channel) -> Ending:
        while piece := await self._attached.stream.read():
            source, data = piece
            await channel.output(source, self._trailer.feed(data) if source is Frame.STDOUT else data)
            if self._trailer.fields is not None:
                self.end_input()
        ended = await self._attached.exit()
        return exited(ended.code, ended.out_of_memory)

    async def write(self, data: bytes) -> bool:
        return await self._attached.stream.write(data)

    def end_input(self) -> None:
        self._attached.stream.end_input()

    async def kill(self) -> None:
        await self._attached.kill()


class DataExecs:
    """Reaches a sandbox's files whether its agent runs or not."""

    def __init__(
        self, engine: Engine, records: Records, helpers: Helpers, images: ImageStore, storage: Storage, kept: KeptData
    ) -> None:
        self._engine, self._records, self._helpers = engine, records, helpers
        self._images, self._storage, self._kept = images, storage, kept

    async def exec(self, name: str, argv: Sequence[str], channel: Channel, *, writes: bool) -> Ending:
        """As `Backend.exec_on_data`."""
        image, token = (await self._images.gate()).id, os.urandom(12).hex()
        argv = argv if writes else ("/bin/sh", "-c", _AWAIT_READER, token, *argv)
        async with contextlib.AsyncExitStack() as held:
            # Under the lock, the volume cannot be removed between the check and the mount. Docker would make a new one.
            async with self._records.lock(name):
                record = self._records.get(name)
                facts, mountable = await (self._of_sandbox(record, writes) if record else self._of_kept_data(name))
                async with mountable:
                    planned = self._helpers.plan(image, argv, **facts)
                    attached = await held.enter_async_context(self._helpers.attached(planned))
            return await supervise(_Helper(attached, token), channel, None, stdin=writes)

    async def _of_sandbox(self, record: Record, writes: bool) -> _Access:
        box = Placed.of(record)
        made = box.plan()
        mounts = tuple(dataclasses.replace(mount, read_only=not writes) for mount in kept_volumes(made))
        for mount in mounts:
            if not await self._engine.volumes.inspect(mount.source):
                raise Conflict(f"The volume that holds {mount.target} of {box.name} is gone.")
        env = {key: value for key, value in made.agent.env.items() if key == "HOME"}
        facts = {"mounts": mounts, "user": box.user, "cap_add": made.agent.cap_add, "env": env}
        return facts, self._storage.mountable(box)

    async def _of_kept_data(self, name: str) -> _Access:
        """Nothing says any more whose the files are, so root reads them."""
        for volume, _ in await self._kept.volumes():
            if (volume.sandbox, volume.role) == (name, "data"):
                mounts = (Mount(volume.name, profile.DATA, kind="volume"),)
                return {"mounts": mounts, "user": "0:0", "cap_add": ("DAC_OVERRIDE",)}, self._kept.mountable(volume)
        raise NotFound(f"There is no sandbox named {name}, and no data of one. `stockade volumes` lists what is kept.")
