"""Runs a transfer's script in a helper container, which sees only the sandbox's data volume."""

from collections.abc import Sequence

from stockade.errors import Conflict
from stockade.plan import Mount, profile
from stockade_supervisor.attached import Attached
from stockade_supervisor.commands.ending import Ending, exited
from stockade_supervisor.commands.process import Channel, supervise
from stockade_supervisor.helpers import helper
from stockade_supervisor.sandboxes import quota
from stockade_supervisor.services import Services


class _Helper:
    def __init__(self, attached: Attached) -> None:
        self._attached = attached

    async def pump(self, channel: Channel) -> Ending:
        while piece := await self._attached.stream.read():
            await channel.output(*piece)
        ended = await self._attached.exit()
        return exited(ended.code, ended.out_of_memory)

    async def write(self, data: bytes) -> bool:
        return await self._attached.stream.write(data)

    def end_input(self) -> None:
        self._attached.stream.end_input()

    async def kill(self) -> None:
        await self._attached.kill()


async def run_on_volume(services: Services, name: str, argv: Sequence[str], channel: Channel, writes: bool) -> Ending:
    gate_image = await services.library.gate()
    # Under the lock, the volume cannot be removed between the check and the mount. Docker would make a new one.
    async with services.records.lock(name):
        record = services.records.require(name)
        volume = record.claim.docker_name("data")
        if not await services.engine.volumes.inspect(volume):
            raise Conflict(f"The data volume of {name} is gone.")
        mounts = (Mount(volume, profile.DATA, read_only=not writes, kind="volume"),)
        async with quota.mountable(services.home, record.claim, record.spec.limits.disk):
            attached = await Attached.launch(services, helper(services, gate_image, argv, mounts=mounts))
    try:
        return await supervise(_Helper(attached), channel, None, stdin=writes)
    finally:
        attached.close()
        # The caller's next step may be to remove the volume, which Docker refuses while it is mounted.
        await services.engine.containers.remove(attached.id)
