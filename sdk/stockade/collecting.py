"""Follows a command's exchange to its result."""

import contextlib
import time
from collections.abc import Callable

from stockade import errors
from stockade.exchange import Exchange
from stockade.outcomes import EXIT_FAILURE, Isolation, Outcome
from stockade.results import Result
from stockade.wire import Frame

UNSANDBOXED = "UNSANDBOXED"
"""The word in every warning about a command on the bare host."""
_NOT_THE_CALLERS_FAULT = (errors.Unavailable, errors.NoCapacity)
_SENT_KEYS = ("truncated", "duration_ms", "signal", "isolation", "profile", "warning", "reason", "approval_id")


def collect(
    exchange: Exchange,
    *,
    on_stdout: Callable[[bytes], object] | None = None,
    on_stderr: Callable[[bytes], object] | None = None,
    on_notice: Callable[[str], object] | None = None,
    keep_output: bool = True,
) -> Result:
    """A failure of Stockade is a result, with the output so far. A caller's mistake raises.

    An exception from a callback, or Ctrl-C, cancels the command and is raised again.
    """
    kept: dict[Frame, list[bytes]] = {Frame.STDOUT: [], Frame.STDERR: []}
    listeners = {Frame.STDOUT: on_stdout, Frame.STDERR: on_stderr}
    notices: list[str] = []
    began = time.monotonic()
    with contextlib.closing(iter(exchange)) as frames:
        while True:
            try:
                kind, data = next(frames)
            except StopIteration:
                sent = exchange.result
                result = Result(sent["outcome"], sent["exit_code"], **{k: sent[k] for k in _SENT_KEYS if k in sent})
                break
            except _NOT_THE_CALLERS_FAULT as error:
                result = failed(error, notices, time.monotonic() - began)
                break
            if kind is Frame.NOTICE:
                notices.append(data.decode(errors="replace"))
                if on_notice:
                    on_notice(notices[-1])
                continue
            if keep_output:
                kept[kind].append(data)
            if listener := listeners[kind]:
                listener(data)
    result.stdout_bytes, result.stderr_bytes = b"".join(kept[Frame.STDOUT]), b"".join(kept[Frame.STDERR])
    return result


def failed(error: errors.StockadeError, notices: list[str] | None = None, seconds: float = 0.0) -> Result:
    """The result of a command that Stockade could not see through."""
    # A fallback that was announced must show, even if the supervisor's own result never came.
    warning, isolation = " ".join(notices or ()), Isolation.DOCKER
    if UNSANDBOXED in warning:
        isolation = Isolation.NONE
    elif Isolation.BUBBLEWRAP in warning:
        isolation = Isolation.BUBBLEWRAP
    return Result(
        Outcome.ERROR,
        EXIT_FAILURE,
        reason=str(error),
        warning=warning or None,
        isolation=isolation,
        duration_ms=round(seconds * 1000, 1),
    )
