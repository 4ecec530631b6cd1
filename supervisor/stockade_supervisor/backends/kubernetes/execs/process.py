"""A shim in a pod, or a connection, whose streams the steward holds."""

import asyncio
import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Self

from stockade.client.wire import Frame
from stockade_egress.pod.wire import PIECE_BYTES
from stockade_supervisor.backends.ending import KILLED, MEMORY_WARNING, Ending, exited, failure
from stockade_supervisor.backends.kubernetes.links import answers
from stockade_supervisor.backends.kubernetes.links.contact import Contact
from stockade_supervisor.backends.kubernetes.links.link import AgentEnded, Broken, Link
from stockade_supervisor.backends.kubernetes.pods import scripts
from stockade_supervisor.backends.process import START_SECONDS, Channel, Span
from stockade_supervisor.backends.progress import mark, new_id
from stockade_supervisor.backends.shim import script
from stockade_supervisor.backends.shim.shell import read_trailer
from stockade_supervisor.tasks import Tasks

Pull = tuple[answers.Pulled, bytes]
NO_PROCESS = (
    "No process could be made, so the command never began. The pod is at its PID limit or its memory limit: "
    "run fewer commands at once, or raise the limits."
)
_FRAMES = {1: Frame.STDOUT, 2: Frame.STDERR}


class Remote:
    """One of the steward's streams. `have` is the end of what has come of stdout and stderr."""

    def __init__(self, link: Link, name: str, have: tuple[int, int] = (0, 0)) -> None:
        self.link, self.name, self.have = link, name, list(have)
        self.is_drained = False

    async def pull(self) -> Pull:
        """Waits for more, and tells the steward that it may drop what has come."""
        return await self.link.ask(answers.Pulled, "pull", seconds=None, name=self.name, have=self.have, began=True)

    def pieces(self, pulled: Pull) -> Iterator[tuple[Frame, int, bytes]]:
        """Each with its offset. What has come before is left out."""
        told, data = pulled[0], memoryview(pulled[1])
        self.is_drained = told.ending is not None
        for source, offset, size in told.pieces:
            known = min(max(self.have[source - 1] - offset, 0), size)
            piece, data = bytes(data[known:size]), data[size:]
            self.have[source - 1] = max(self.have[source - 1], offset + size)
            if piece:
                yield _FRAMES[source], offset + known, piece

    async def write(self, data: bytes, *, close: bool = False) -> bool:
        """False when it takes no more."""
        with contextlib.suppress(AgentEnded, Broken):
            for start in range(0, len(data) or 1, PIECE_BYTES):
                last, piece = start + PIECE_BYTES >= len(data), data[start : start + PIECE_BYTES]
                asked = self.link.ask(
                    answers.Written, "write", piece, seconds=None, name=self.name, close=close and last
                )
                if not (await asked)[0].taken:
                    return False
            return True
        return False

    async def close(self) -> None:
        """A command that has not ended is killed."""
        with contextlib.suppress(AgentEnded, Broken):
            await self.link.tell("close", name=self.name)


def mark_in_bytes(command_id: str) -> int:
    """As /proc shows it. `ulimit` takes it in KiB."""
    return mark(command_id) << 10


async def spawn(
    link: Link, command_id: str, run: str, *, cwd: str | None, stdin: bool, kept: int | None = None, own: bool = False
) -> tuple[Remote, Pull]:
    """Returns once the command has begun or failed to. With `own`, the shim is BusyBox and not the image's shell."""
    token, remote = os.urandom(12).hex(), Remote(link, command_id)
    lines = script.lines(token, script.enter_line(mark(command_id), cwd), run, stdin=stdin)
    order = {"name": command_id, "token": token, "mark": mark_in_bytes(command_id), "fed": stdin, "kept": kept}
    order["script"] = scripts.OWN_SHIM if own else scripts.SHIM
    return remote, await link.ask(answers.Pulled, "spawn", lines.encode(), seconds=START_SECONDS, **order)


async def spawn_chore(link: Link, argv: Sequence[str], *, stdin: bool, own: bool) -> tuple[Remote, Pull]:
    """A command that Stockade runs for itself."""
    return await spawn(link, new_id(), script.run_line(argv, {}, stdin=stdin), cwd=None, stdin=stdin, own=own)


async def kill_tree(link: Link, command_id: str, spared: int = 0) -> None:
    with contextlib.suppress(AgentEnded):
        await link.tell("kill", mark=mark_in_bytes(command_id), spared=spared)


def ending_of(contact: Contact, trailer: list[str], *, began: bool) -> Ending:
    """Out of memory only if SIGKILL ended it, and no other command's death accounts for the kernel's kill."""
    report = read_trailer(trailer, began=began)
    if not report.memory_kills or report.ending.exit_code != KILLED:
        return report.ending
    unclaimed = (number for number in report.memory_kills[:1024] if number not in contact.memory_kills)
    if report.signalled and (number := next(unclaimed, None)) is not None:
        contact.memory_kills.add(number)
        return report.ending
    return exited(KILLED, signalled=report.signalled).warned(MEMORY_WARNING)


class PodProcess:
    """A `Process`. `what` names its place in messages, like `The sandbox demo`."""

    def __init__(self, contact: Contact, tasks: Tasks, what: str, remote: Remote, first: Pull) -> None:
        self._contact, self._tasks, self._what, self._remote, self._first = contact, tasks, what, remote, first
        self._span = Span(asyncio.get_running_loop().time() if first[0].began else None)
        self.span: Span | None = self._span
        self.write = remote.write

    @classmethod
    async def start(
        cls,
        contact: Contact,
        tasks: Tasks,
        what: str,
        command_id: str,
        run: str,
        *,
        cwd: str | None = None,
        stdin: bool = False,
    ) -> Self:
        """`run` is a shim's line."""
        link = await contact.linked()
        try:
            return cls(contact, tasks, what, *await spawn(link, command_id, run, cwd=cwd, stdin=stdin))
        except BaseException:
            tasks.spawn(Remote(link, command_id).close(), "end a command that never began")
            raise

    async def pump(self, channel: Channel) -> Ending:
        pulled = self._first
        try:
            while True:
                self._span.over = pulled[0].ending is not None
                for source, _, data in self._remote.pieces(pulled):
                    await channel.output(source, data)
                if ending := pulled[0].ending:
                    return await self._ending(ending, began=pulled[0].began)
                pulled = await self._remote.pull()
        except (AgentEnded, Broken) as error:
            if await self._contact.agent_has_ended():
                return await self._lost()
            return failure(f"{error} The command is ended as soon as the pod notices.")

    def end_input(self) -> None:
        self._tasks.spawn(self._remote.write(b"", close=True), "end the input")

    async def kill(self) -> None:
        await kill_tree(self._remote.link, self._remote.name)

    def close(self) -> None:
        self._tasks.spawn(self._remote.close(), "let go of a command")

    async def _ending(self, told: answers.StreamEnding, *, began: bool) -> Ending:
        if told.trailer:
            return ending_of(self._contact, told.trailer, began=began)
        if await self._contact.agent_has_ended():
            return await self._lost()
        # Something has killed its shim. `close` ends the rest, since nothing may run on without a timeout.
        return exited(KILLED) if began else failure(NO_PROCESS)

    async def _lost(self) -> Ending:
        if await self._contact.ran_out_of_memory():
            return exited(KILLED, memory_kills=True).warned(f"{self._what} has ended with it.")
        return failure(f"{self._what} ended while the command ran.")
