"""A Docker engine of the test's own, in its own network namespace, for what must not be done to the host's."""

import contextlib
import ctypes
import json
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support import engine_images
from tests.support.needs import need
from tests.support.site import docker, eventually


class SecondEngine:
    """`url` suits DOCKER_HOST. `nsenter` is the prefix that runs a program in the engine's network namespace."""

    def __init__(self, folder, holder, driver):
        self.folder = folder
        self.url = f"unix://{folder}/docker.sock"
        self.network = f"/proc/{holder.pid}/ns/net"
        self.nsenter = ["nsenter", f"--net={self.network}"]
        self._daemon = None
        name = f"engine-{os.urandom(4).hex()}"
        runsc = shutil.which("runsc")
        settings = {
            "hosts": [self.url],
            "data-root": f"{folder}/data",
            "exec-root": f"{folder}/run",
            "pidfile": f"{folder}/docker.pid",
            "storage-driver": driver,
            "containerd-namespace": name,
            "containerd-plugins-namespace": f"{name}-plugins",
            "shutdown-timeout": 3,
            "runtimes": {"runsc": {"path": runsc, "runtimeArgs": ["--network=none"]}} if runsc else {},
        }
        (folder / "daemon.json").write_text(json.dumps(settings))

    def docker(self, *args, **options):
        return docker("--host", self.url, *args, **options)

    def inside(self, function):
        """What the function returns. The sockets that it makes are in the engine's network namespace."""

        def enter():
            with in_network(self.network):
                return function()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(enter).result()

    def start(self):
        with open(self.folder / "dockerd.log", "ab") as log:
            argv = [*self.nsenter, "dockerd", "--config-file", self.folder / "daemon.json"]
            self._daemon = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        eventually(self._answers, 90)

    def stop(self):
        if self._daemon:
            self._daemon.terminate()
            self._daemon.wait(90)
            self._daemon = None

    def restart(self):
        self.stop()
        self.start()

    def _answers(self):
        assert self._daemon.poll() is None, (self.folder / "dockerd.log").read_text()[-2000:]
        return self.docker("info", "--format={{.ServerVersion}}", check=False)


@contextlib.contextmanager
def second_engine(*, images=True, driver=None):
    """Started, and holding Stockade's images. Use it as `Site(path, DOCKER_HOST=engine.url)`."""
    need(can_start(), "root and dockerd, to start a second engine")
    with contextlib.ExitStack() as cleanup:
        # Short, because socket paths are.
        folder = Path(tempfile.mkdtemp(prefix="engine-", dir="/tmp"))
        cleanup.callback(_remove, folder)
        # The namespace lasts as long as this process, which ends when its stdin closes.
        argv = ["unshare", "--net", "sh", "-c", "ip link set lo up && echo ready && exec cat"]
        holder = cleanup.enter_context(subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert holder.stdout.readline() == b"ready\n"
        driver = driver or storage_driver()
        if driver == "overlay2":
            _keep_in_memory(folder)
        engine = SecondEngine(folder, holder, driver)
        cleanup.callback(engine.stop)
        if images:
            engine_images.fill(engine, driver)
        engine.start()
        yield engine


def _keep_in_memory(folder):
    """All but the volumes. Docker writes and syncs many small files at each change of a container."""
    script = """
        mkdir run data volumes
        for each in run data; do mount -t tmpfs -o mode=711 --make-shared tmpfs $each; done
        mkdir data/volumes
        mount --bind volumes data/volumes
    """
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def can_start():
    return os.geteuid() == 0 and shutil.which("dockerd")


def storage_driver():
    return docker("info", "--format={{.Driver}}", check=False)


@contextlib.contextmanager
def in_network(path):
    """This thread is in that network namespace meanwhile. The threads and processes that it starts stay there."""

    def enter(namespace):
        assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0

    with open("/proc/thread-self/ns/net") as before, open(path) as wanted:
        enter(wanted)
        try:
            yield
        finally:
            enter(before)


def _remove(folder):
    points = [line.split()[1] for line in Path("/proc/mounts").read_text().splitlines()]
    for point in sorted((point for point in points if point.startswith(f"{folder}/")), reverse=True):
        subprocess.run(["umount", "--lazy", point], check=False)
    shutil.rmtree(folder, ignore_errors=True)
