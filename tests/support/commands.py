"""Runs commands on a chosen path, warm or cold, and holds the journal to that choice."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tarfile
import tempfile
import time

import psutil
import pytest

from stockade.spec.run import FIXED_AT_CREATION
from stockade_supervisor.backends.docker.spares.waiting import REFILL_SECONDS
from tests.support import cluster
from tests.support.site import STOCKADE, Site, docker, eventually, unique

PATHS = ("warm", "cold")
RUNTIMES = ("docker", pytest.param("native", marks=pytest.mark.docker_only))
"""Under scripts/with-cluster, the first stands for the cluster."""


def settled(site, kind="run"):
    """The ids of the pool's spares, once none is starting."""
    # The pool refills a moment after a command has begun.
    time.sleep(0.06)
    eventually(lambda: not site.call("GET", "pools")[kind]["starting"], 60)
    return site.call("GET", "pools")[kind]["ready"]


def spares(site, kind):
    """Like `settled`, for sandboxes and gates, which start later."""
    time.sleep(REFILL_SECONDS)
    return settled(site, kind)


def last_finished(site):
    return max(site.events("run.finished"), key=lambda event: event["id"], default={})


class Commands:
    """Runs, or execs in the named sandbox."""

    def __init__(self, site, path, sandbox=None):
        self.site, self.path, self.sandbox = site, path, sandbox
        self._warmed = None
        self._has_pool = not (sandbox and cluster.API_ADDRESS)

    def __call__(self, *argv, **spec):
        self.prepare(**spec)
        result = self._send(*argv, **spec)
        self.check_path()
        return result

    def sh(self, script, **spec):
        return self("sh", "-c", script, **spec)

    def prepare(self, **spec):
        if self.path == "warm" and self._has_pool:
            kind = {key: spec[key] for key in FIXED_AT_CREATION if key in spec}
            pool = "exec" if self.sandbox else "run"
            if kind != self._warmed or "workspace" in kind or not settled(self.site, pool):
                self._send("true", **kind)
            self._warmed = kind
            assert settled(self.site, pool)

    def check_path(self):
        assert not self._has_pool or last_finished(self.site)["pool"] == {"warm": "hit", "cold": "miss"}[self.path]

    def _send(self, *argv, **spec):
        return self.site.exec(self.sandbox, *argv, **spec) if self.sandbox else self.site.run(*argv, **spec)


def site_for(path, folder, runtime="docker", **env):
    return Site(folder, {"pool": {"size": int(path == "warm"), "total": 1}, "runtime": runtime}, **env)


def nap():
    """A duration for `sleep` by which the host can tell the process from all others."""
    return f"200.{int.from_bytes(os.urandom(4))}"


def sleepers(duration):
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error), open(f"/proc/{pid}/cmdline", "rb", buffering=0) as file:
            if file.read(64) == f"sleep\0{duration}\0".encode():
                found.append(psutil.Process(pid))
    return found


def _default_signals():
    """A test run that was started with & or nohup ignores these, and so would its children."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


@contextlib.contextmanager
def client(*args, **options):
    """The CLI in the background."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    options.setdefault("preexec_fn", _default_signals)
    with subprocess.Popen([STOCKADE, *map(str, args)], **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def small_image(programs, *changes):
    """These programs of the host, in /bin, with Dockerfile lines. Much quicker than a build."""
    files = {f"/bin/{program}": shutil.which(program) for program in programs}
    needed = subprocess.run(["ldd", *files.values()], capture_output=True, text=True).stdout
    files |= {path: path for path in re.findall(r"(/\S+) \(0x", needed)}
    tag = f"stockade-test/{unique()}"
    with tempfile.TemporaryFile() as archive:
        with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
            for name, path in files.items():
                tar.add(path, name)
        archive.seek(0)
        lines = ("ENV PATH=/bin", f"LABEL test={tag}", *changes)
        docker("import", *(f"--change={line}" for line in lines), "-", tag, stdin=archive)
    try:
        with cluster.reachable(tag) as reference:
            yield reference
    finally:
        docker("rmi", "-f", tag, check=False)
