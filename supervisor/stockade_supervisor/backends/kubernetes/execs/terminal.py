"""A command with a terminal. Only the kubelet can give one that lies in the agent's container."""

import contextlib
from collections.abc import AsyncIterator

from stockade.errors import StockadeError
from stockade.spec.run import ExecSpec
from stockade_egress.pod.layout import BUSYBOX, POD_DIR
from stockade_supervisor.backends.ending import KILLED, Ending, exited, failure
from stockade_supervisor.backends.kubernetes.api.client import Api
from stockade_supervisor.backends.kubernetes.api.refusals import one_line
from stockade_supervisor.backends.kubernetes.api.streams import ExecStream
from stockade_supervisor.backends.kubernetes.execs.process import kill_tree, mark_in_bytes
from stockade_supervisor.backends.kubernetes.links.contact import Contact
from stockade_supervisor.backends.kubernetes.pods import scripts
from stockade_supervisor.backends.kubernetes.pods.seen import AGENT
from stockade_supervisor.backends.process import TERMINAL_SIZE, Channel, Span
from stockade_supervisor.backends.progress import mark
from stockade_supervisor.tasks import Tasks

_END_OF_FILE_KEY = b"\x04"


class Terminal:
    """A `Process`."""

    span: Span | None = None

    def __init__(self, contact: Contact, tasks: Tasks, command_id: str, stream: ExecStream) -> None:
        self._contact, self._tasks, self._id, self._stream = contact, tasks, command_id, stream
        self.write, self.exited = stream.write, False

    async def pump(self, channel: Channel) -> Ending:
        while piece := await self._stream.read():
            await channel.output(*piece)
        outcome = self._stream.outcome()
        if outcome == KILLED and await self._contact.agent_has_ended():
            return failure("The sandbox ended while the command ran.")
        if isinstance(outcome, str):
            return failure(f"The terminal has failed ({one_line(outcome)}). Check the sandbox's node, and its limits.")
        self.exited = True
        return exited(outcome)

    def resize(self, rows: int, columns: int) -> None:
        self._tasks.spawn(self._stream.resize(rows, columns), "resize")

    def end_input(self) -> None:
        # The first key ends an unfinished line.
        self._tasks.spawn(self.write(_END_OF_FILE_KEY * 2), "end the input")

    async def kill(self) -> None:
        await kill_tree(await self._contact.linked(), self._id)


@contextlib.asynccontextmanager
async def opened(api: Api, contact: Contact, tasks: Tasks, command_id: str, spec: ExecSpec) -> AsyncIterator[Terminal]:
    """The kubelet's process would go on after its connection, so the steward is told to end it with the link."""
    link, name, size = await contact.linked(), f"terminal.{command_id}", spec.size or TERMINAL_SIZE
    text = scripts.terminal(spec.argv, spec.env, spec.cwd, mark(command_id), size)
    await link.tell("watch_over", text.encode(), name=name, mark=mark_in_bytes(command_id))
    terminal = stream = None
    try:
        stream = await api.exec(contact.name, AGENT, [BUSYBOX, "sh", f"{POD_DIR}/{name}"], tty=True)
        await stream.resize(*size)
        yield (terminal := Terminal(contact, tasks, command_id, stream))
    finally:
        with contextlib.suppress(StockadeError):
            await link.tell("let_go", name=name, kill=not (terminal and terminal.exited))
        if stream:
            tasks.spawn(stream.close(), "close a terminal")
