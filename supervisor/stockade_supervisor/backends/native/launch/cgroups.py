"""A run's cgroups, v1 or v2. They lie beneath the launcher's own, so whatever bounds that bounds the runs too."""

import contextlib
import os
import signal

from stockade_supervisor.backends.native.launch.kernel import write_to

UNIFIED = ""
"""Stands for the controller in cgroup v2, which has one folder for all."""
_NEEDED = ("memory", "cpu", "pids")
# They limit nothing, but Java heeds no limit of v1 unless it finds these too.
_EXPECTED = ("cpuacct", "cpuset")
_LEAF = "stockade-launcher"
_PERIOD = 100_000


def own_folders() -> dict[str, str]:
    """By controller, the folder in which runs' cgroups are made. Raises OSError if there is none to use."""
    with open("/proc/self/cgroup") as file:
        rows = [line.rstrip("\n").split(":", 2) for line in file]
    paths = {name: path for _, names, path in rows for name in names.split(",")}
    folders = {}
    with open("/proc/self/mountinfo", errors="surrogateescape") as file:
        for line in file:
            place, _, source = line.partition(" - ")
            kind, *_, options = source.split()
            root, point = place.split()[3:5]
            for name in {"cgroup": options.split(","), "cgroup2": [UNIFIED]}.get(kind, ()):
                if name in paths and os.path.commonpath((root, paths[name])) == root:
                    folders[name] = os.path.normpath(f"{point}/{os.path.relpath(paths[name], root)}")
    if folders.keys() >= set(_NEEDED):
        return {name: folders[name] for name in (*_NEEDED, *_EXPECTED) if name in folders}
    if UNIFIED not in folders:
        raise OSError(0, "the memory, CPU and PID controllers are not mounted", "/sys/fs/cgroup")
    return {UNIFIED: _opened_to_children(folders[UNIFIED].removesuffix(f"/{_LEAF}"))}


def _opened_to_children(folder: str) -> str:
    """In v2, only the root can both hold processes and give controllers to its children."""
    with open(f"{folder}/cgroup.controllers") as file:
        if missing := set(_NEEDED) - set(file.read().split()):
            raise OSError(0, f"the controller {min(missing)} is not delegated", folder)
    if os.path.exists(f"{folder}/cgroup.type"):
        os.makedirs(f"{folder}/{_LEAF}", exist_ok=True)
        for pid in {os.getpid(), os.getppid()}.intersection(_members(folder)):
            write_to(f"{folder}/{_LEAF}/cgroup.procs", str(pid))
    write_to(f"{folder}/cgroup.subtree_control", " ".join(f"+{name}" for name in _NEEDED))
    return folder


def _members(folder: str) -> list[int]:
    with open(f"{folder}/cgroup.procs") as file:
        return [int(line) for line in file]


class Cgroups:
    """Those of one run. Making this object touches no file."""

    def __init__(self, parents: dict[str, str], name: str) -> None:
        self.folders = {controller: f"{parent}/{name}" for controller, parent in parents.items()}
        self._unified = UNIFIED in parents

    def create(self, memory: int, cpus: float, pids: int) -> None:
        """Raises OSError for any limit that the kernel does not take, that on swap too."""
        quota = round(cpus * _PERIOD)
        limits: dict[str, object] = {"pids.max": pids}
        if self._unified:
            limits |= {"memory.max": memory, "memory.swap.max": 0, "cpu.max": f"{quota} {_PERIOD}"}
        else:
            limits |= dict.fromkeys(("memory.limit_in_bytes", "memory.memsw.limit_in_bytes"), memory)
            limits |= {"cpu.cfs_quota_us": quota}
        for name in ("cpuset.cpus", "cpuset.mems") if "cpuset" in self.folders else ():
            with open(f"{os.path.dirname(self.folders['cpuset'])}/{name}") as file:
                limits[name] = file.read()
        for folder in set(self.folders.values()):
            os.mkdir(folder, 0o755)
        for name, value in limits.items():
            write_to(f"{self._of(name.partition('.')[0])}/{name}", str(value))

    def enter(self) -> None:
        """For a process with one thread: v1 moves a thread without the lock that it takes for a process."""
        for folder in set(self.folders.values()):
            write_to(f"{folder}/{'cgroup.procs' if self._unified else 'tasks'}", "0")

    def open_counter(self) -> int:
        """The file that `memory_kills` reads."""
        return os.open(f"{self._of('memory')}/memory.{'events' if self._unified else 'oom_control'}", os.O_RDONLY)

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            for pid in filter(None, _members(self._of("pids"))):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def remove(self) -> bool:
        """False while a process is left in one of them."""
        for folder in self.folders.values():
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        return not any(map(os.path.exists, self.folders.values()))

    def _of(self, controller: str) -> str:
        return self.folders[UNIFIED if self._unified else controller]


def memory_kills(counter: int) -> int:
    words = os.pread(counter, 4096, 0).split()
    return int(words[words.index(b"oom_kill") + 1])
