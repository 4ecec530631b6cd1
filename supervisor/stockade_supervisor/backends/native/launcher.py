"""Starts the launcher when it is first needed, and hands it jobs."""

import asyncio
import contextlib
import json
import marshal
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

from stockade.errors import Unavailable
from stockade.host.home import Home
from stockade_supervisor.backends.native.launch import cgroups, confinement, first, kernel, mounts, orders, server
from stockade_supervisor.backends.native.launch.orders import LARGEST_JOB, MOST_FILES, Cell, Job
from stockade_supervisor.backends.native.launched import Launched
from stockade_supervisor.backends.native.pipes import Pipes, ready
from stockade_supervisor.backends.native.seccomp import call_filter
from stockade_supervisor.backends.process import START_SECONDS, SUPERVISOR_STOPPED
from stockade_supervisor.files import replace_file
from stockade_supervisor.standalone import standalone

_PROGRAM = standalone(server, orders, kernel, cgroups, mounts, confinement, first).encode()
# A copy of Python cannot tell from its own path where its libraries are.
_VARIABLES = {
    "PYTHONHOME": f"{sys.base_prefix}:{sys.base_exec_prefix}",
    "LD_LIBRARY_PATH": f"{sysconfig.get_config_var('LIBDIR') or '/lib'}:{sys.base_prefix}/lib",
    "PYTHONUTF8": "1",
}
_SCOPE = ("--scope", "--quiet", "--collect", "--no-ask-password", "--property=Delegate=yes")
_CGROUP_REMEDY = (
    "On Linux 5.12 or later, run the supervisor as root, or on cgroup v2 under systemd 252 or later, as a user "
    "who is logged in or has `loginctl enable-linger`."
)
_STOP_SECONDS = 10


class Launcher:
    """One that has died is replaced at the next job. Its runs have ended with it."""

    def __init__(self, home: Home) -> None:
        self._prefix, self._note = f"stockade-{home.id}-", home.path / "cgroups.json"
        self._lock = asyncio.Lock()
        self._child: subprocess.Popen[bytes] | None = None
        self._jobs, self._closed = socket.socket(socket.AF_UNIX), False

    async def require(self) -> None:
        """Raises Unavailable unless this host lets it hold a command to limits."""
        if self._child and self._child.poll() is None:
            return
        async with self._lock:
            if self._closed:
                raise Unavailable(SUPERVISOR_STOPPED)
            if not self._child or self._child.poll() is not None:
                await asyncio.to_thread(self._start)

    async def launch(
        self,
        memory: int,
        cpus: float,
        pids: int,
        user: tuple[int, int] | None,
        cell: Cell | None,
        inherited: Sequence[int] = (),
    ) -> Launched:
        """A first process that is ready for its command. Raises Unavailable."""
        await self.require()
        job = Job(self._prefix + os.urandom(6).hex(), memory, cpus, pids, user, cell and tuple(cell), list(inherited))
        packet = marshal.dumps(tuple(job))
        if len(packet) > LARGEST_JOB or len(inherited) + 4 > MOST_FILES:
            raise Unavailable("The run has too many mounts and protected files. Mount a folder that holds them.")
        (ours, theirs), pipes = socket.socketpair(), Pipes()
        made = Launched(job.name, ours, pipes)
        try:
            with theirs:
                await self._send(packet, [theirs.fileno(), *pipes.theirs, *inherited])
            pipes.handed_over()
            await made.until_ready()
        except BaseException:
            made.close()
            raise
        return made

    def close_leftovers(self) -> None:
        """The empty cgroups of a launcher that was killed."""
        with contextlib.suppress(OSError, ValueError):
            parents = json.loads(self._note.read_bytes())
            for name in {path.name for parent in parents.values() for path in Path(parent).glob(f"{self._prefix}*")}:
                cgroups.Cgroups(parents, name).remove()

    async def close(self) -> None:
        """It ends all runs, and removes their cgroups."""
        async with self._lock:
            self._closed = True
            self._jobs.close()
        if self._child:
            with contextlib.suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(self._child.wait, _STOP_SECONDS)
            self.close_leftovers()

    async def _send(self, packet: bytes, files: list[int]) -> None:
        async with self._lock:
            while True:
                try:
                    socket.send_fds(self._jobs, [packet], files)
                    return
                except BlockingIOError:
                    await ready(self._jobs.fileno(), writing=True)
                except OSError as error:
                    raise Unavailable(f"The launcher took no job ({error.strerror}). Try again.") from error

    def _start(self) -> None:
        program = call_filter()
        self.close_leftovers()
        self._jobs.close()
        self._jobs, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        child = None
        try:
            with theirs:
                child = _spawn(theirs, self._prefix)
            self._jobs.settimeout(START_SECONDS)
            self._jobs.send(program)
            answer = json.loads(self._jobs.recv(LARGEST_JOB) or b"{}")
        except OSError as error:
            answer = {"problem": error.strerror or "no answer"}
        if "parents" not in answer:
            if child:
                child.kill()
                child.wait()
            why = answer.get("problem", "the launcher ended; the supervisor's log says why")
            raise Unavailable(f"Its limits cannot be set ({why}). {_CGROUP_REMEDY}")
        self._jobs.setblocking(False)
        self._child = child
        replace_file(self._note, json.dumps(answer["parents"]))


def _spawn(jobs: socket.socket, prefix: str) -> subprocess.Popen[bytes]:
    """A command can reach its first process's program, as /proc/self/exe. So that is a sealed copy of Python."""
    before, env = _in_scope()
    with _sealed(Path("/proc/self/exe").read_bytes()) as python, _sealed(_PROGRAM) as program:
        return subprocess.Popen(
            [*before, f"/proc/self/fd/{python}", "-PSsB", f"/proc/self/fd/{program}", prefix],
            env=env,
            cwd="/",
            stdin=jobs.fileno(),
            stdout=subprocess.DEVNULL,
            pass_fds=(python, program),
            start_new_session=True,
        )


def _in_scope() -> tuple[list[str], dict[str, str]]:
    """Words to put first, and the environment. systemd leaves alone only the cgroups that it has delegated."""
    program, runtime = shutil.which("systemd-run"), f"/run/user/{os.geteuid()}"
    options = [*_SCOPE, *(f"--setenv={name}={value}" for name, value in _VARIABLES.items())]
    if program and os.geteuid() == 0 and os.path.isdir("/run/systemd/system"):
        return [program, *options], {}
    if program and os.path.exists(f"{runtime}/systemd/private"):
        return [program, "--user", *options], {"XDG_RUNTIME_DIR": runtime}
    return [], _VARIABLES


@contextlib.contextmanager
def _sealed(content: bytes) -> Iterator[int]:
    with open(kernel.memory_file(server.NAME), "wb") as file:
        file.write(content)
        file.flush()
        kernel.seal(file.fileno())
        file.seek(0)
        yield file.fileno()
