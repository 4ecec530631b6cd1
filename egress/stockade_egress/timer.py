"""The gate's first process. Its exit at the deadline makes the kernel end every process of the agent.

It also reaps the agent's orphans and keeps the proxy alive. One runs per sandbox, so it imports very little.
Under the root profile a second one runs without a proxy, and the agent shares a PID namespace with that one alone.
"""

import os
import signal
import sys
import time

from stockade_egress.layout import CONFIG_FILE, CONTROL_DIR, DEADLINE_FILE, GATE_UID, SECRETS_DIR, SPOOL_DIR, TIMER_ONLY
from stockade_egress.status import write_status
from stockade_egress.watch import signal_changes

POLL = 0.5
POLL_WHEN_SIGNALLED = 2.0
FAREWELL = 0.05
FIRST_BACK_OFF = 0.1
LONGEST_BACK_OFF = 5.0
_STOP = {signal.SIGTERM, signal.SIGINT}
_AWAITED = {signal.SIGCHLD, signal.SIGIO, *_STOP}


def seconds_left(control: str) -> float:
    """A deadline that cannot be read has passed."""
    try:
        with open(f"{control}/{DEADLINE_FILE}", "rb", buffering=0) as file:
            left = float(file.read(64)) - time.time()
    except (OSError, ValueError):
        return 0.0
    return left if 0 < left < float("inf") else 0.0


class Children:
    """The processes that the first one must collect. Without a proxy, they are all the agent's orphans."""

    def tend(self) -> float:
        """Do what is due, and return how long they can be left alone."""
        return float("inf")

    def reap(self) -> bool:
        """Collect ended processes, and say whether more may wait. Endless orphans must not hold it up."""
        for _ in range(256):
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if not pid:
                return False
            self._ended(pid, status)
        return True

    def stop(self) -> None:
        """Called just before the kernel kills them all."""

    def _ended(self, pid: int, status: int) -> None:
        pass


class Proxy(Children):
    """The proxy's process, which exists only while there are settings for it."""

    def __init__(self, control: str, spool: str, arguments: list[str]) -> None:
        self._config = f"{control}/{CONFIG_FILE}"
        self._spool = spool
        self._arguments = arguments
        self._pid = 0
        self._restarts = 0
        self._started = 0.0
        self._not_before = 0.0
        self._back_off = FIRST_BACK_OFF
        # An earlier start's status must not pass for this one's.
        write_status(spool, None, 0)

    def tend(self) -> float:
        """Start the proxy if it is due, and return how long it can be left alone."""
        now = time.monotonic()
        if self._pid or not os.path.exists(self._config):
            return float("inf")
        if now >= self._not_before:
            self._started = now
            try:
                self._pid = os.fork() or self._become_proxy()
            except OSError as error:
                self._failed(f"could not start ({error})")
        return float("inf") if self._pid else self._not_before - now

    def _ended(self, pid: int, status: int) -> None:
        if pid == self._pid:
            self._pid = 0
            if status:
                self._failed(f"ended with status {os.waitstatus_to_exitcode(status)}")
            else:
                # Only now are its last decisions in the spool, and a run's result waits for this word.
                write_status(self._spool, None, self._restarts)

    def stop(self) -> None:
        """Give the proxy a moment to record its last byte counts."""
        if not self._pid:
            return
        os.kill(self._pid, signal.SIGTERM)
        end = time.monotonic() + FAREWELL
        while (left := end - time.monotonic()) > 0:
            if os.waitpid(self._pid, os.WNOHANG)[0]:
                return
            signal.sigtimedwait({signal.SIGCHLD}, left)
        os.kill(self._pid, signal.SIGKILL)

    def _become_proxy(self) -> int:
        """Runs in the child and never returns. A fork shares the memory that a new interpreter would not."""
        try:
            # asyncio loads OpenSSL if it can, which would cost megabytes in gates that never need it.
            sys.modules["ssl"] = None  # type: ignore[assignment]
            from stockade_egress.proxy.server import run

            del sys.modules["ssl"]
            run(self._restarts, *self._arguments)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)

    def _failed(self, how: str) -> None:
        now = time.monotonic()
        if now - self._started > 2 * LONGEST_BACK_OFF:
            self._back_off = FIRST_BACK_OFF
        self._not_before = now + self._back_off
        self._back_off = min(2 * self._back_off, LONGEST_BACK_OFF)
        self._restarts += 1
        write_status(self._spool, None, self._restarts)
        print(f"gate: the proxy {how}; starting it again", file=sys.stderr)


def block_signals() -> None:
    """Before any child is forked, so that `keep_deadline` misses none."""
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)


def main(arguments: list[str]) -> None:
    """Arguments: --timer-only, or, for use outside the image, CONTROL SECRETS SPOOL [NAMESERVER:PORT...]."""
    block_signals()
    if arguments == [TIMER_ONLY]:
        # To trace a process or lower its limits, all three of its UIDs must be the caller's, so none will do here.
        # The saved 0 also keeps a capability that the agent lacks, without which nobody can change its priority.
        os.setresuid(GATE_UID, GATE_UID, 0)
        keep_deadline(CONTROL_DIR, Children(), outsiders_only=True)
    else:
        arguments = arguments or [CONTROL_DIR, SECRETS_DIR, SPOOL_DIR]
        keep_deadline(arguments[0], Proxy(arguments[0], arguments[2], arguments), outsiders_only=False)


def keep_deadline(control: str, children: Children, *, outsiders_only: bool) -> None:
    """`outsiders_only` ignores TERM from within the PID namespace, as from a root agent's `pkill python`."""
    poll = POLL_WHEN_SIGNALLED if signal_changes(control) else POLL
    while left := seconds_left(control):
        wake = time.monotonic() + left
        busy = children.reap()
        pause = min(poll, children.tend(), wake - time.monotonic())
        arrived = signal.sigtimedwait(_AWAITED, 0 if busy else max(pause, 0))
        if arrived and arrived.si_signo in _STOP and not (outsiders_only and arrived.si_pid):
            break
    children.stop()
