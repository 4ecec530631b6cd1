"""Runs a script on a sandbox's files: beside the agent if that can be done, or else on its volumes."""

import asyncio
import posixpath
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from stockade.errors import Conflict
from stockade.plan.folders import is_within
from stockade.spec.run import ExecSpec
from stockade_supervisor.backends.docker.execs.execs import Execs
from stockade_supervisor.backends.docker.execs.on_data import kept_volumes, run_on_volume
from stockade_supervisor.backends.ending import Ending, cancelled
from stockade_supervisor.backends.process import Cancelled, Channel
from stockade_supervisor.backends.progress import Progress
from stockade_supervisor.services import Services
from stockade_supervisor.tasks import cancel
from stockade_supervisor.transfers.relay import Relay
from stockade_supervisor.transfers.scripts import Script

_NO_TOOLS = (126, 127)


class Place(NamedTuple):
    sandbox: str
    path: str
    """Absolute, or from ~."""
    absolute: str
    user: str | None


class ScriptRun:
    def __init__(self, services: Services, execs: Execs, place: Place, script: Script, caller: Channel) -> None:
        self._services, self._execs, self._place, self._script, self._caller = services, execs, place, script, caller
        self.relay = Relay(caller, script)
        """That of the last attempt."""

    async def run(self, arguments: Sequence[str]) -> Ending:
        """The script gets the path, and then these. Raises Conflict if neither route leads there."""
        sandbox, path, absolute, user = self._place
        argv, writes = ("/bin/sh", "-c", self._script.text, "sh", path, *arguments), self._script.writes
        spec = ExecSpec(argv=argv, stdin=writes, user=user)
        try:
            ending = await self._attempt(lambda: self._execs.execute(sandbox, spec, self.relay, Progress()))
            if self.relay.began or ending.exit_code not in _NO_TOOLS:
                return ending
            why = f"The image of {sandbox} lacks a shell or its usual tools."
        except Conflict as error:
            # Some of the data has passed, so a second attempt would lack it or repeat it.
            if self.relay.began:
                raise
            why = str(error)
        record = self._services.records.require(sandbox)
        reachable = [mount.target for mount in kept_volumes(record)]
        if user and record.spec.profile == "root":
            raise Conflict(why)
        if not is_within(posixpath.normpath(absolute), reachable):
            raise Conflict(f"Only files under {' or '.join(reachable)} can be reached. {why}")
        self.relay = Relay(self._caller, self._script)
        return await self._attempt(lambda: run_on_volume(self._services, sandbox, argv, self.relay, writes))

    async def _attempt(self, route: Callable[[], Awaitable[Ending]]) -> Ending:
        watching = asyncio.create_task(self.relay.watch(), name="watch a transfer")
        try:
            return await route()
        except Cancelled as reason:
            return cancelled(str(reason))
        finally:
            await cancel(watching)
