"""The calls on one background process. The blocking and asyncio APIs share them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from stockade import errors
from stockade.client import routes
from stockade.client.collecting import Collector, result_from
from stockade.client.command_requests import command_request
from stockade.client.inputs import stdin_pieces
from stockade.client.transport import Transport
from stockade.options import Argv, Duration, Input
from stockade.results import Output, Result

if TYPE_CHECKING:
    from stockade.client.answers import Background


class NotStarted(errors.Refused):
    """A background process never began. `result` says why, as that of `exec` would, with any `approval_id`."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return str(self.result.reason)


class ProcessCalls:
    """`row` is what was last heard of it."""

    def __init__(self, transport: Transport, sandbox: str, row: "Background") -> None:
        self.transport, self.sandbox, self.row = transport, sandbox, row
        self._address = sandbox, row["id"]

    @classmethod
    async def spawn(cls, transport: Transport, sandbox: str, argv: Argv, options: Mapping[str, Any]) -> "ProcessCalls":
        given = {"stdin": True, **options}
        collector = Collector(on_notice=given.pop("on_notice", None))
        answer = await collector.drain(routes.spawn(sandbox, command_request(argv, **given)), transport)
        if "id" not in answer and (refusal := answer["result"]):
            raise NotStarted(result_from(refusal))
        return cls(transport, sandbox, cast("Background", answer))

    @classmethod
    async def find(cls, transport: Transport, sandbox: str, process_id: str) -> "ProcessCalls":
        return cls(transport, sandbox, await routes.get_process(sandbox, str(process_id)).over(transport))

    @classmethod
    async def listing(cls, transport: Transport, sandbox: str) -> list["ProcessCalls"]:
        return [cls(transport, sandbox, row) for row in await routes.list_processes(sandbox).over(transport)]

    async def is_running(self, transport: Transport) -> bool:
        if self.row["running"]:
            try:
                self.row = await routes.get_process(*self._address).over(transport)
            except errors.NotFound:
                return False
        return self.row["running"]

    async def output(self, after: Output | None) -> Output:
        collector, offsets = Collector(), after.offsets if after else (0, 0)
        request = {"mode": "now", "stdout": offsets[0], "stderr": offsets[1]}
        self.row = told = await collector.drain(routes.process_output(*self._address, request), self.transport)
        stdout, stderr = told["offsets"]
        return Output(
            **collector.output(), truncated=told["truncated"], dropped=told["dropped"], offsets=(stdout, stderr)
        )

    async def wait(self, timeout: Duration | None, listeners: Mapping[str, Any]) -> Result:
        follows = listeners.get("on_stdout") or listeners.get("on_stderr")
        collector, request = Collector(**listeners), {"mode": "follow" if follows else "wait", "timeout": timeout}
        self.row = told = await collector.drain(routes.process_output(*self._address, request), self.transport)
        if told["running"] or not told["result"]:
            raise TimeoutError(f"The process {told['id']} is still running. Wait again, or kill it.")
        return result_from(told["result"], truncated=told["truncated"], **collector.output())

    async def write(self, data: Input, *, close: bool) -> None:
        exchange = routes.process_input(*self._address, stdin_pieces(data), close)
        self.row = await Collector().drain(exchange, self.transport)

    async def kill(self) -> None:
        self.row = await routes.kill_process(*self._address).over(self.transport)
