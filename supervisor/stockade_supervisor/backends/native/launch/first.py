"""A run's first process. It confines itself, waits for one command, starts it, and reports how it ended.

In a cell it is PID 1 and has no handlers, so the command can send it no signal, and its end is the end of all.
"""

import contextlib
import errno
import fcntl
import json
import marshal
import os
import select
import signal
import time

from stockade_supervisor.backends.native.launch.cgroups import Cgroups, memory_kills
from stockade_supervisor.backends.native.launch.confinement import become, confine
from stockade_supervisor.backends.native.launch.kernel import close_files, end_with_parent
from stockade_supervisor.backends.native.launch.orders import (
    BEGUN,
    EXITED,
    FAILED,
    OVERDUE,
    READY,
    SIZE_BYTES,
    Cell,
    Command,
    Job,
)

GRACE_SECONDS = 2.0
"""After a command's timeout, in which the supervisor is to end it."""
_ALL_FILES = (1 << 31) - 1
_CANNOT_RUN, _NOT_FOUND = 126, 127
_QUIET_MS = 50
_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
_LOADED_FIRST = ("/etc/ld.so.cache", f"/lib/{os.uname().machine}-linux-gnu/libc.so.6")
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


def report(link: int, *words: object) -> None:
    with contextlib.suppress(OSError):
        os.write(link, json.dumps(words).encode() + b"\n")


def serve(job: Job, files: list[int], cgroups: Cgroups, call_filter: bytes) -> None:
    """`files` are the link to the supervisor, the three streams, and those that the command inherits."""
    link = _arrange(files, job.inherited)
    try:
        os.setsid()
        cgroups.enter()
        counter = cgroups.open_counter()
        if job.cell and job.user:
            confine(cell := Cell._make(job.cell), cgroups, job.user, call_filter)
            _close_all_but([link, counter])
            os.chdir(cell.workdir)
        elif job.user:
            become(job.user, [])
        end_with_parent()
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGCHLD])
        nothing = os.open("/dev/null", os.O_RDONLY)
        report(link, READY)
        _rehearse(link)
        command = _receive(link)
        if not command.stdin:
            os.dup2(nothing, 0)
        code = _run(command, link)
    except OSError as error:
        report(link, FAILED, error.errno, f"{error.filename}: {error.strerror}" if error.filename else error.strerror)
        return
    except Exception as error:
        report(link, FAILED, 0, repr(error))
        return
    if os.getpid() == 1:
        with contextlib.suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
    if code is None:
        report(link, OVERDUE)
        return
    report(link, EXITED, code, memory_kills(counter))
    # Taking the namespaces down would compete with the result's way to its caller.
    os.read(link, 1)


def _arrange(files: list[int], inherited: list[int]) -> int:
    """Give each its number, close the launcher's and other runs', and return the link."""
    numbers = [0, 1, 2, *inherited]
    link, *others = [fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, max(numbers) + 1) for file in files]
    for file, number in zip(others, numbers, strict=True):
        os.dup2(file, number)
    _close_all_but([link, *inherited])
    return link


def _close_all_but(kept: list[int]) -> None:
    low = 3
    for number in (*sorted(kept), _ALL_FILES):
        close_files(low, number)
        low = number + 1


def _rehearse(link: int) -> None:
    """A new process and a new mount are slow at whatever they do first. This starts nothing, and may be skipped."""
    (watch := select.poll()).register(link, select.POLLIN)
    if watch.poll(_QUIET_MS):
        return
    for name in ("/", "."):
        with contextlib.suppress(OSError):
            _spawn(Command([name], {"PATH": _USUAL_PATH}, False, 0))
    for file in _LOADED_FIRST:
        os.access(file, os.R_OK)


def _receive(link: int) -> Command:
    size = int.from_bytes(os.read(link, SIZE_BYTES))
    with open(link, "rb", closefd=False) as orders:
        return Command._make(marshal.loads(orders.read(size)))


def _run(command: Command, link: int) -> int | None:
    """The exit code, or minus the signal. None if the supervisor has let the timeout pass."""
    give_up = time.monotonic() + command.timeout + GRACE_SECONDS
    try:
        pid = _spawn(command)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.ENOMEM):
            raise
        report(link, BEGUN)
        missing = error.errno in (errno.ENOENT, errno.ENOTDIR)
        os.write(2, os.fsencode(f"{command.argv[0][:1000]}: {'not found' if missing else error.strerror}\n"))
        return _NOT_FOUND if missing else _CANNOT_RUN
    report(link, BEGUN)
    # A command that closes its stdin lets the caller's writes fail.
    os.close(0)
    while (left := give_up - time.monotonic()) > 0:
        signal.sigtimedwait([signal.SIGCHLD], left)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == pid:
                return os.waitstatus_to_exitcode(ended[1])
    return None


def _spawn(command: Command) -> int:
    """As a shell's `exec` finds and starts a program."""
    name, env = command.argv[0], command.env
    found = [f"{folder or '.'}/{name}" for folder in env.get("PATH", "").split(":")] if "/" not in name else []
    found = [path for path in found if os.path.isfile(path)]
    if not (found or "/" in name):
        raise FileNotFoundError(errno.ENOENT, name)
    path = next((path for path in found if os.access(path, os.X_OK)), (*found, name)[0])

    def start(program: str, argv: list[str]) -> int:
        return os.posix_spawn(program, argv, env, setsigmask=(), setsigdef=_IGNORED_BY_PYTHON)

    try:
        return start(path, command.argv)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    return start("/bin/sh", ["sh", path, *command.argv[1:]])
