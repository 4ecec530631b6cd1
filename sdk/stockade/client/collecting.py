"""Follows a command's exchange to its result."""

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from stockade import errors
from stockade.client.exchange import Exchange
from stockade.client.transport import Transport
from stockade.client.wire import Frame
from stockade.outcomes import EXIT_FAILURE, Outcome
from stockade.results import Result

if TYPE_CHECKING:
    from stockade.client.answers import Finished

T = TypeVar("T")

_OF_THIS_SIDE = ("on_stdout", "on_stderr", "on_notice", "keep_output")
_NOT_THE_CALLERS_FAULT = (errors.Unavailable, errors.NoCapacity)
_SENT_KEYS = (
    *("truncated", "duration_ms", "signal", "isolation", "sandboxed"),
    *("profile", "warning", "reason", "approval_id"),
)


class Collector:
    """Keeps the output and the notices of an exchange, and passes them to the caller's listeners."""

    def __init__(
        self,
        *,
        on_stdout: Callable[[bytes], object] | None = None,
        on_stderr: Callable[[bytes], object] | None = None,
        on_notice: Callable[[str], object] | None = None,
        keep_output: bool = True,
    ) -> None:
        for name, listener in (("on_stdout", on_stdout), ("on_stderr", on_stderr), ("on_notice", on_notice)):
            if not (listener is None or callable(listener)):
                raise errors.InvalidInput(f"{name}: Expected a function.")
        self._listeners, self.on_notice = {Frame.STDOUT: on_stdout, Frame.STDERR: on_stderr}, on_notice
        self._kept: dict[Frame, list[bytes]] | None = {Frame.STDOUT: [], Frame.STDERR: []} if keep_output else None
        self.notices: list[str] = []

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> "Collector":
        """The options that are left describe the command."""
        return cls(**{key: options.pop(key) for key in _OF_THIS_SIDE if key in options})

    async def hear(self, transport: Transport, kind: Frame, data: bytes) -> None:
        if kind is Frame.NOTICE:
            self.notices.append(data.decode(errors="replace"))
            if self.on_notice:
                await transport.deliver(self.on_notice, self.notices[-1])
            return
        if self._kept:
            self._kept[kind].append(data)
        if listener := self._listeners[kind]:
            await transport.deliver(listener, data)

    async def drain(self, exchange: "Exchange[T]", transport: Transport) -> T:
        """Return the exchange's own result. Any error raises."""
        async with exchange.over(transport):
            async for kind, data in exchange:
                await self.hear(transport, kind, data)
        return exchange.result

    async def collect(self, exchange: "Exchange[Any]", transport: Transport) -> Result:
        """Follow a command. A failure of Stockade is a result, with the output so far. A caller's mistake raises.

        An exception from a listener, Ctrl-C or a task's cancellation cancels the command and is raised again.
        """
        async with exchange.over(transport):
            while True:
                try:
                    frame = await exchange.next()
                except _NOT_THE_CALLERS_FAULT as error:
                    result = failed(error, **_known(exchange.facts), **self.output())
                    result.warning = " ".join(self.notices) or None
                    if exchange.admitted_at is not None:
                        result.duration_ms = round((time.monotonic() - exchange.admitted_at) * 1000, 1)
                    return result
                if frame is None:
                    return result_from(exchange.result, **self.output())
                await self.hear(transport, *frame)

    def output(self) -> dict[str, Any]:
        """As keywords of a `Result`."""
        return {f"{kind.name.lower()}_bytes": b"".join(pieces) for kind, pieces in (self._kept or {}).items()}


async def collect(exchange: "Exchange[Any]", transport: Transport, **listeners: Any) -> Result:
    return await Collector(**listeners).collect(exchange, transport)


def result_from(sent: "Finished", **more: Any) -> Result:
    return Result(sent["outcome"], sent["exit_code"], **_known(sent) | more)


def failed(error: errors.StockadeError, **known: Any) -> Result:
    """The result of a command that Stockade could not see through. `known` has what was heard of it before."""
    return Result(Outcome.ERROR, EXIT_FAILURE, reason=str(error), **known)


def _known(sent: Mapping[str, Any]) -> dict[str, Any]:
    return {key: sent[key] for key in _SENT_KEYS if key in sent}
