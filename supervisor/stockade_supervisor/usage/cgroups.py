"""Reads a container's CPU, memory and PIDs from its cgroup files, v1 or v2. Docker's stats call costs far more."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

_UNIFIED = ""


class Reading(NamedTuple):
    cpu_seconds: float
    memory_bytes: int
    pids: int


class Cgroup(NamedTuple):
    cpu: str
    memory: str
    pids: str
    unified: bool

    @classmethod
    def of(cls, pid: int, container_id: str, proc: Path = Path("/proc")) -> Self | None:
        """None if this process cannot see the container's cgroups."""
        try:
            lines = [line.split(":", 2) for line in (proc / str(pid) / "cgroup").read_text().splitlines()]
            mounts = list(_mounts((proc / "self/mountinfo").read_text()))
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
            return cls(folders["cpuacct"], folders["memory"], folders["pids"], False)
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


def _mounts(mountinfo: str) -> Iterator[tuple[str, Path, Path]]:
    """Each controller, with the cgroup that is mounted and where."""
    for line in mountinfo.splitlines():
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
