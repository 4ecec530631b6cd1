"""The launcher's loop. It owns every run's processes and cgroups, so they end with the supervisor, however that ends.

Its argument begins its cgroups' names, and its stdin is a socket of packets. It gets the seccomp filter, answers with
its cgroups' folders or why it has none, and then gets jobs.
"""

import array
import contextlib
import gc
import json
import marshal
import os
import select
import signal
import socket
import sys

from stockade_supervisor.backends.native.launch.cgroups import Cgroups, memory_kills, own_folders
from stockade_supervisor.backends.native.launch.confinement import FIRST_NAMESPACES
from stockade_supervisor.backends.native.launch.first import report, serve
from stockade_supervisor.backends.native.launch.kernel import fork_into, require_calls, set_name
from stockade_supervisor.backends.native.launch.orders import FAILED, GONE, LARGEST_JOB, MOST_FILES, Job

NAME = "stockade-native"
_RETRY_MS = 5


class _Run:
    def __init__(self, link: int, cgroups: Cgroups) -> None:
        self.link, self.cgroups = link, cgroups
        self.pid = self.process = self.code = self.memory_kills = 0


class _Server:
    def __init__(self, jobs: socket.socket, parents: dict[str, str], call_filter: bytes) -> None:
        self._jobs, self._parents, self._filter = jobs, parents, call_filter
        self._poll = select.poll()
        self._poll.register(jobs, select.POLLIN)
        self._open = True
        self._watched: dict[int, _Run] = {}
        self._ended: list[_Run] = []

    def serve(self) -> None:
        while self._open or self._watched or self._ended:
            for file, _ in self._poll.poll(_RETRY_MS if self._ended else None):
                if run := self._watched.pop(file, None):
                    self._poll.unregister(file)
                    self._reap(run) if file == run.process else self._kill(run)
                elif file == self._jobs.fileno():
                    self._take_job()
            self._ended = [run for run in self._ended if not self._cleared(run)]

    def _take_job(self) -> None:
        data, attached, _, _ = self._jobs.recvmsg(LARGEST_JOB, socket.CMSG_SPACE(4 * MOST_FILES))
        files = [file for _, _, numbers in attached for file in array.array("i", numbers)]
        if not data:
            self._open = False
            self._poll.unregister(self._jobs)
            for run in self._watched.values():
                self._kill(run)
        elif files:
            self._start(Job._make(marshal.loads(data)), files)

    def _start(self, job: Job, files: list[int]) -> None:
        run = _Run(files[0], Cgroups(self._parents, job.name))
        try:
            run.cgroups.create(job.memory, job.cpus, job.pids)
            run.pid, run.process = fork_into(FIRST_NAMESPACES if job.cell else 0)
        except OSError as error:
            report(run.link, FAILED, 0, f"{error.filename}: {error.strerror}")
            self._ended.append(run)
        else:
            if run.pid == 0:
                try:
                    serve(job, files, run.cgroups, self._filter)
                finally:
                    os._exit(0)
            # The supervisor asks for a kill by ending its half of the link, which its own death does too.
            for file, event in ((run.process, select.POLLIN), (run.link, select.POLLRDHUP)):
                self._watched[file] = run
                self._poll.register(file, event)
        for file in files[1:]:
            os.close(file)

    def _kill(self, run: _Run) -> None:
        """Each process, so that none has to wait for the first one's turn under a tight CPU limit."""
        os.kill(run.pid, signal.SIGKILL)
        run.cgroups.kill()

    def _reap(self, run: _Run) -> None:
        run.code = os.waitstatus_to_exitcode(os.waitpid(run.pid, 0)[1])
        os.close(run.process)
        if self._watched.pop(run.link, None):
            self._poll.unregister(run.link)
        with contextlib.suppress(OSError):
            run.memory_kills = memory_kills(counter := run.cgroups.open_counter())
            os.close(counter)
        self._ended.append(run)

    def _cleared(self, run: _Run) -> bool:
        if not run.cgroups.remove():
            run.cgroups.kill()
            return False
        report(run.link, GONE, run.code, run.memory_kills)
        os.close(run.link)
        return True


def _try_limits(cgroups: Cgroups) -> None:
    try:
        cgroups.create(1 << 30, 0.01, 1)
    finally:
        cgroups.remove()


def main() -> None:
    set_name(NAME)
    os.umask(0o022)
    os.environ.clear()
    # What the supervisor ignores, such as SIGHUP under nohup, a command must not inherit.
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGPIPE, signal.SIGXFSZ}:
        signal.signal(number, signal.SIG_DFL)
    jobs = socket.socket(fileno=0)
    call_filter = jobs.recv(LARGEST_JOB)
    try:
        require_calls()
        parents = own_folders()
        _try_limits(Cgroups(parents, f"{sys.argv[1]}{os.getpid()}"))
    except OSError as error:
        jobs.send(json.dumps({"problem": f"{error.filename}: {error.strerror}"}).encode())
        return
    jobs.send(json.dumps({"parents": parents}).encode())
    # After a first process has changed its root, an import would run the image's code with the launcher's rights.
    sys.meta_path.clear()
    gc.freeze()
    _Server(jobs, parents, call_filter).serve()


if __name__ == "__main__":
    main()
