"""Runs a script on a sandbox's files: beside the agent if that can be done, or else on its volumes."""

import asyncio
import posixpath
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from stockade.errors import Conflict
from stockade.plan.folders import is_within
from stockade.spec.run import ExecSpec
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.backends.ending import Ending, cancelled
from stockade_supervisor.backends.process import Cancelled, Channel
from stockade_supervisor.backends.progress import Progress
from stockade_supervisor.backends.status import Layout
from stockade_supervisor.commands.execs import Execs
from stockade_supervisor.records.store import Records
from stockade_supervisor.tasks import cancel
from stockade_supervisor.transfers.relay import Relay
from stockade_supervisor.transfers.scripts import Script

_NO_TOOLS = (126, 127)


class Place(NamedTuple):
    """Where a transfer reads or writes, and as whom."""

    sandbox: str
    path: str
    """Absolute, or from ~."""
    absolute: str
    user: str | None


class ScriptRun:
    """One script, on one place."""

    def __init__(self, place: Place, script: Script, caller: Channel) -> None:
        self.place, self.script, self.caller = place, script, caller
        self.relay = Relay(caller, script)
        """That of the last attempt."""


class ScriptRunner:
    """Finds the way to a sandbox's files."""

    def __init__(self, backend: Backend, records: Records, execs: Execs) -> None:
        self._backend, self._records, self._execs = backend, records, execs

    async def run(self, run: ScriptRun, arguments: Sequence[str]) -> Ending:
        """The script gets the path, and then these. Raises Conflict if neither way leads there."""
        sandbox, path, absolute, user = run.place
        argv, writes = ("/bin/sh", "-c", run.script.text, "sh", path, *arguments), run.script.writes
        spec = ExecSpec(argv=argv, stdin=writes, user=user)
        try:
            ending = await _attempt(run.relay, lambda: self._execs.execute(sandbox, spec, run.relay, Progress()))
            if run.relay.began or ending.exit_code not in _NO_TOOLS:
                return ending
            why = f"The image of {sandbox} lacks a shell or its usual tools."
        except Conflict as error:
            # Some of the data has passed, so a second attempt would lack it or repeat it.
            if run.relay.began:
                raise
            why = str(error)
        record = self._records.get(sandbox) if not writes else self._records.require(sandbox)
        reachable = (self._backend.layout(record) if record else Layout()).kept
        if user and record and record.spec.profile == "root":
            raise Conflict(why)
        if not is_within(posixpath.normpath(absolute), reachable):
            raise Conflict(f"Only files under {' or '.join(reachable)} can be reached. {why}")
        run.relay = Relay(run.caller, run.script)
        return await _attempt(run.relay, lambda: self._backend.exec_on_data(sandbox, argv, run.relay, writes=writes))


async def _attempt(relay: Relay, route: Callable[[], Awaitable[Ending]]) -> Ending:
    watching = asyncio.create_task(relay.watch(), name="watch a transfer")
    try:
        return await route()
    except Cancelled as reason:
        return cancelled(str(reason))
    finally:
        await cancel(watching)
