"""The first process of the gate's container: the usual timer, with a steward beside the proxy.

Its arguments are the resolvers to use, as ADDRESS:PORT.
"""

import contextlib
import os
import signal
import sys
import time

from stockade_egress import timer
from stockade_egress.layout import DEADLINE_FILE, SPOOL_DIR
from stockade_egress.pod import layout

_FAREWELL_SECONDS = 1.5
_DEADLINE = f"{layout.CONTROL}/{DEADLINE_FILE}"


class _Children(timer.Proxy):
    """The steward holds the agent's orders open, so neither goes on without the other."""

    def __init__(self, resolvers: list[str]) -> None:
        super().__init__(layout.CONTROL, SPOOL_DIR, [layout.CONTROL, layout.SECRETS, SPOOL_DIR, *resolvers])
        self._steward = os.fork() or _become_steward()

    def _ended(self, pid: int, status: int) -> None:
        if pid == self._steward:
            self._steward = 0
            with contextlib.suppress(FileNotFoundError):
                os.unlink(_DEADLINE)
        super()._ended(pid, status)

    def stop(self) -> None:
        if self._steward:
            os.kill(self._steward, signal.SIGTERM)
        super().stop()
        give_up = time.monotonic() + _FAREWELL_SECONDS
        while self._steward and not os.waitpid(self._steward, os.WNOHANG)[0] and time.monotonic() < give_up:
            signal.sigtimedwait({signal.SIGCHLD}, 0.05)


def _become_steward() -> int:
    """Runs in the child and never returns."""
    try:
        # asyncio would load OpenSSL, which costs megabytes.
        sys.modules["ssl"] = None  # type: ignore[assignment]
        from stockade_egress.pod.steward import run

        run()
    except BaseException:
        sys.excepthook(*sys.exc_info())
    os._exit(0)


def _print_spool() -> None:
    """The kubelet deletes a pod's folders when it ends, but keeps its log."""
    for name in sorted(os.listdir(SPOOL_DIR)):
        if name.endswith(".jsonl"):
            with open(f"{SPOOL_DIR}/{name}", "rb") as segment:
                head = f"{layout.SPOOL_LINE}{name} ".encode()
                sys.stdout.buffer.writelines(head + line for line in segment if line.endswith(b"\n"))
    sys.stdout.buffer.write(f"{layout.LAST_LINE}\n".encode())


def main(resolvers: list[str]) -> None:
    timer.block_signals()
    for folder in (layout.CONTROL, layout.SECRETS):
        os.mkdir(folder, 0o700)
    with open(_DEADLINE, "w") as file:
        file.write(str(time.time() + layout.START_SECONDS))
    timer.keep_deadline(layout.CONTROL, _Children(resolvers), outsiders_only=False)
    _print_spool()
