"""Reads a container's use and limits from its cgroup files, v1 or v2. Docker's stats call costs far more."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from stockade_supervisor.backends.cgroup_limits import Limits

_UNIFIED = ""


class Reading(NamedTuple):
    """What a container uses, by the kernel's count."""

    cpu_seconds: float
    memory_bytes: int
    pids: int


class Cgroup(NamedTuple):
    """The folders of a container's controllers, under cgroup v1 or v2."""

    cpu: str
    memory: str
    pids: str
    unified: bool
    scheduler: str | None = None
    """In v1, the folder of the controller that limits CPU time. `cpu` is that of the one that counts it."""

    @classmethod
    def of(cls, pid: int, container_id: str, proc: Path = Path("/proc")) -> Self | None:
        """None if this process cannot see the container's cgroups."""
        try:
            lines = [line.split(":", 2) for line in (proc / str(pid) / "cgroup").read_text().splitlines()]
            mounts = _hierarchies(proc)
        except OSError:
            return None
        # The number may have gone to another process, or mean another one in this PID namespace.
        paths = {name: Path(path) for _, names, path in lines if container_id in path for name in names.split(",")}
        folders = {
            name: str(point / paths[name].relative_to(root))
            for name, root, point in mounts
            if name in paths and paths[name].is_relative_to(root)
        }
        if folders.keys() >= {"cpuacct", "memory", "pids"}:
            return cls(folders["cpuacct"], folders["memory"], folders["pids"], False, folders.get("cpu"))
        folder = folders.get(_UNIFIED)
        return cls(folder, folder, folder, True) if folder else None

    def read(self) -> Reading | None:
        """None once the container has ended. As in `docker stats`, memory is less the cache that can be dropped."""
        try:
            if self.unified:
                cpu = _field(f"{self.cpu}/cpu.stat", b"usage_usec") / 1e6
                used, cache = "memory.current", b"inactive_file"
            else:
                cpu = int(_content(f"{self.cpu}/cpuacct.usage")) / 1e9
                used, cache = "memory.usage_in_bytes", b"total_inactive_file"
            memory = int(_content(f"{self.memory}/{used}")) - _field(f"{self.memory}/memory.stat", cache)
            return Reading(cpu, max(memory, 0), int(_content(f"{self.pids}/pids.current")))
        except (OSError, ValueError):
            return None

    def limits(self) -> Limits:
        if self.unified:
            paths = {name: f"{self.memory}/{name}" for name in ("memory.max", "memory.swap.max", "cpu.max", "pids.max")}
        else:
            wanted = (
                ("memory", self.memory, ("memory.limit_in_bytes", "memory.memsw.limit_in_bytes")),
                ("cpu", self.scheduler, ("cpu.cfs_quota_us", "cpu.cfs_period_us")),
                ("pids", self.pids, ("pids.max",)),
            )
            paths = {f"{kind}/{name}": f"{folder}/{name}" for kind, folder, names in wanted if folder for name in names}
        files = {}
        for name, path in paths.items():
            with contextlib.suppress(OSError):
                files[name] = _content(path).decode()
        return Limits.parse(files)


@functools.cache
def _hierarchies(proc: Path) -> tuple[tuple[str, Path, Path], ...]:
    """They are mounted at boot, and the table grows with every container."""
    return tuple(_mounts((proc / "self/mountinfo").read_text(errors="surrogateescape")))


def _mounts(mountinfo: str) -> Iterator[tuple[str, Path, Path]]:
    """Each controller, with the cgroup that is mounted and where."""
    for line in mountinfo.rstrip("\n").split("\n"):
        place, _, source = line.partition(" - ")
        kind, *_, options = source.split()
        if kind in ("cgroup", "cgroup2"):
            root, point = place.split()[3:5]
            for name in options.split(",") if kind == "cgroup" else [_UNIFIED]:
                yield name, Path(root), Path(point)


def _content(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(1 << 14)


def _field(path: str, name: bytes) -> int:
    words = _content(path).split()
    return int(words[words.index(name) + 1])
