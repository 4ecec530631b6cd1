"""Runs one command in a sandbox, beside its agent. Every one is warm: it is forked in the pod, over an open link."""

import contextlib
import functools
import time
from collections.abc import Mapping
from typing import Any

from stockade.errors import Conflict
from stockade.outcomes import Outcome
from stockade.spec.run import ExecSpec
from stockade_supervisor.backends.ending import Ending
from stockade_supervisor.backends.kept.output import all_in
from stockade_supervisor.backends.kubernetes.cluster import Cluster
from stockade_supervisor.backends.kubernetes.execs import terminal
from stockade_supervisor.backends.kubernetes.execs.detached import PodDetached
from stockade_supervisor.backends.kubernetes.execs.process import NO_PROCESS, PodProcess, ending_of, kill_tree, spawn
from stockade_supervisor.backends.kubernetes.links.contact import Contact
from stockade_supervisor.backends.kubernetes.links.contacts import Contacts
from stockade_supervisor.backends.kubernetes.links.link import AgentEnded
from stockade_supervisor.backends.kubernetes.sandboxes.placement import Placed
from stockade_supervisor.backends.optional import Detached
from stockade_supervisor.backends.process import START_SECONDS, Channel, supervise, unless_cancelled
from stockade_supervisor.backends.progress import Progress, new_id
from stockade_supervisor.backends.shim import script
from stockade_supervisor.files import make_folder
from stockade_supervisor.records.record import Record
from stockade_supervisor.tasks import Tasks

_PROCESSES = "processes"


class PodExecs:
    """The methods of the same names in `Backend` and `Detacher`."""

    def __init__(self, cluster: Cluster, contacts: Contacts, tasks: Tasks) -> None:
        self._cluster, self._contacts, self._tasks = cluster, contacts, tasks

    async def running(self, record: Record) -> Contact:
        """With a link. Raises Conflict unless the agent runs."""
        if contact := self._contacts.of(record):
            with contextlib.suppress(AgentEnded):
                await contact.linked()
                if contact.state.began_at and not contact.state.exit:
                    return contact
        raise _not_running(record)

    async def exec(self, record: Record, spec: ExecSpec, channel: Channel, progress: Progress) -> Ending:
        contact = await self.running(record)
        progress.pool = "miss" if spec.tty else "hit"
        unless_cancelled(channel)
        progress.began = time.monotonic()
        try:
            if spec.tty:
                return await self._in_terminal(record, contact, spec, channel, progress.id)
            line = script.run_line(spec.argv, spec.env, stdin=spec.stdin)
            with contextlib.closing(await self._start(record, contact, progress.id, line, spec, spec.stdin)) as process:
                return await supervise(process, channel, spec.timeout, stdin=spec.stdin)
        except AgentEnded:
            raise _not_running(record) from None

    async def reap(self, record: Record, command_id: str, spared: int = 0) -> None:
        with contextlib.suppress(AgentEnded):
            if contact := self._contacts.of(record):
                await kill_tree(await contact.linked(), command_id, spared)

    async def detach(self, record: Record, spec: ExecSpec, command_id: str, notes: Mapping[str, Any]) -> Detached:
        contact, folder = await self.running(record), Placed.of(record).folder / _PROCESSES / command_id
        kept = PodDetached(folder, {"notes": notes, "most": spec.max_output, "pod": contact.uid}, contact)
        line = script.run_line(spec.argv, spec.env, stdin=spec.stdin)
        try:
            make_folder(folder, 0o700)
            kept.store()
            link = await contact.linked()
            remote, (told, _) = await spawn(
                link, command_id, line, cwd=spec.cwd, stdin=spec.stdin, kept=spec.max_output
            )
            if not told.began:
                await remote.close()
                trailer = told.ending.trailer if told.ending else []
                raise Conflict(ending_of(contact, trailer, began=False).reason if trailer else NO_PROCESS)
        except Exception:
            kept.discard()
            self._tasks.spawn(self.reap(record, command_id), "end a process that never began")
            raise
        return kept

    def find(self, record: Record) -> list[Detached]:
        read = functools.partial(PodDetached, contact=self._contacts.of(record))
        return list(all_in(Placed.of(record).folder / _PROCESSES, read))

    async def _start(
        self, record: Record, contact: Contact, command_id: str, line: str, spec: ExecSpec, stdin: bool
    ) -> PodProcess:
        what = f"The sandbox {record.name}"
        return await PodProcess.start(contact, self._tasks, what, command_id, line, cwd=spec.cwd, stdin=stdin)

    async def _in_terminal(
        self, record: Record, contact: Contact, spec: ExecSpec, channel: Channel, command_id: str
    ) -> Ending:
        # This shows that a process can be made, and that the folder exists.
        with contextlib.closing(await self._start(record, contact, new_id(), ":", spec, False)) as trial:
            if (ending := await supervise(trial, channel, START_SECONDS, stdin=False)).outcome is not Outcome.EXITED:
                return ending
        async with terminal.opened(self._cluster.api, contact, self._tasks, command_id, spec) as process:
            channel.on_resize = process.resize
            return await supervise(process, channel, spec.timeout, stdin=spec.stdin)


def _not_running(record: Record) -> Conflict:
    return Conflict(f"The agent of {record.name} is not running. See `stockade inspect {record.name}`.")
