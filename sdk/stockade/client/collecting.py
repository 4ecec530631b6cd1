"""Follows a command's exchange to its result."""

import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from stockade import errors
from stockade.client.exchange import Exchange
from stockade.client.transport import Transport
from stockade.client.wire import Frame
from stockade.outcomes import EXIT_FAILURE, Outcome
from stockade.results import Result

if TYPE_CHECKING:
    from stockade.client.answers import Finished

_NOT_THE_CALLERS_FAULT = (errors.Unavailable, errors.NoCapacity)
_SENT_KEYS = (
    *("truncated", "duration_ms", "signal", "isolation", "sandboxed"),
    *("profile", "warning", "reason", "approval_id"),
)


async def collect(
    exchange: "Exchange[Finished]",
    transport: Transport,
    *,
    on_stdout: Callable[[bytes], object] | None = None,
    on_stderr: Callable[[bytes], object] | None = None,
    on_notice: Callable[[str], object] | None = None,
    keep_output: bool = True,
) -> Result:
    """A failure of Stockade is a result, with the output so far. A caller's mistake raises.

    An exception from a listener, Ctrl-C or a task's cancellation cancels the command and is raised again.
    """
    kept: dict[Frame, list[bytes]] = {Frame.STDOUT: [], Frame.STDERR: []}
    listeners = {Frame.STDOUT: on_stdout, Frame.STDERR: on_stderr}
    notices: list[str] = []
    async with exchange.over(transport):
        while True:
            try:
                frame = await exchange.next()
            except _NOT_THE_CALLERS_FAULT as error:
                result = failed(error, **_known(exchange.facts))
                result.warning = " ".join(notices) or None
                if exchange.admitted_at is not None:
                    result.duration_ms = round((time.monotonic() - exchange.admitted_at) * 1000, 1)
                break
            if frame is None:
                sent = exchange.result
                result = Result(sent["outcome"], sent["exit_code"], **_known(sent))
                break
            kind, data = frame
            if kind is Frame.NOTICE:
                notices.append(data.decode(errors="replace"))
                if on_notice:
                    await transport.deliver(on_notice, notices[-1])
                continue
            if keep_output:
                kept[kind].append(data)
            if listener := listeners[kind]:
                await transport.deliver(listener, data)
    result.stdout_bytes, result.stderr_bytes = b"".join(kept[Frame.STDOUT]), b"".join(kept[Frame.STDERR])
    return result


def failed(error: errors.StockadeError, **known: Any) -> Result:
    """The result of a command that Stockade could not see through. `known` has what was heard of it before."""
    return Result(Outcome.ERROR, EXIT_FAILURE, reason=str(error), **known)


def _known(sent: Mapping[str, Any]) -> dict[str, Any]:
    return {key: sent[key] for key in _SENT_KEYS if key in sent}
