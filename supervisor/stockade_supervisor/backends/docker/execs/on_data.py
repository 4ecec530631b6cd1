"""Runs a transfer's script in a helper container, which sees only the sandbox's volumes."""

import dataclasses
import os
from collections.abc import Sequence

from stockade.client.wire import Frame
from stockade.errors import Conflict
from stockade.plan import Mount, profile
from stockade.plan.folders import is_within
from stockade_supervisor.backends.docker.helpers.attached import Attached
from stockade_supervisor.backends.docker.helpers.launcher import helper
from stockade_supervisor.backends.docker.storage import quota
from stockade_supervisor.backends.ending import Ending, exited
from stockade_supervisor.backends.process import Channel, supervise
from stockade_supervisor.backends.shim.shell import TrailerFilter
from stockade_supervisor.records.store import Record
from stockade_supervisor.services import Services

_HELPERS_OWN = ("/bin", "/etc", "/lib", "/usr/bin", "/usr/lib")
# Soon after an exit, Docker drops what a slow reader has left in the pipe. So a helper waits until its trailer is read.
_AWAIT_READER = '"$@" </dev/null; code=$?; printf "\\001%s \\n" "$0"; read -r _; exit $code'


def kept_volumes(record: Record) -> list[Mount]:
    """Those on disk, unless they would cover the helper's own programs."""
    plan = record.plan()
    kept = {profile.DATA, *(path for path, volume in plan.folders.items() if not volume.options)}
    harmless = {path for path in kept if not is_within(path, _HELPERS_OWN) and path != "/usr"}
    return [mount for mount in plan.agent.mounts if mount.target in harmless]


class _Helper:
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


async def run_on_volume(services: Services, name: str, argv: Sequence[str], channel: Channel, writes: bool) -> Ending:
    gate_image, token = await services.library.gate(), os.urandom(12).hex()
    argv = argv if writes else ("/bin/sh", "-c", _AWAIT_READER, token, *argv)
    # Under the lock, the volume cannot be removed between the check and the mount. Docker would make a new one.
    async with services.records.lock(name):
        record = services.records.require(name)
        mounts = tuple(dataclasses.replace(mount, read_only=not writes) for mount in kept_volumes(record))
        for mount in mounts:
            if not await services.engine.volumes.inspect(mount.source):
                raise Conflict(f"The volume that holds {mount.target} of {name} is gone.")
        agent = record.plan().agent
        home = {"HOME": agent.env["HOME"]} if "HOME" in agent.env else {}
        planned = helper(services, gate_image, argv, mounts=mounts, user=record.owner, cap_add=agent.cap_add, env=home)
        async with quota.mountable(services.home, record.claim, record.spec.limits.disk):
            attached = await Attached.launch(services, planned)
    try:
        return await supervise(_Helper(attached, token), channel, None, stdin=writes)
    finally:
        attached.close()
        # The caller's next step may be to remove the volume, which Docker refuses while it is mounted.
        await services.engine.containers.remove(attached.id)
