"""Builds a run's root: the image, read-only, with the mounts that Docker gives a container.

All that comes from the host is taken first. Then the host's root is dropped, and only then is a path of the image
looked up, so no link in it leads out. /proc comes last, since its links lead anywhere. The descriptors that are opened
here are closed together, before the command starts.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Iterable

from stockade_supervisor.backends.native.launch.cgroups import UNIFIED, Cgroups
from stockade_supervisor.backends.native.launch.kernel import (
    NO_DEVICES,
    NO_EXEC,
    NO_SUID,
    READ_ONLY,
    attach,
    become_root,
    beneath,
    copy_mount,
    new_mount,
    restrict,
)
from stockade_supervisor.backends.native.launch.orders import Cell

_PLAIN = NO_SUID | NO_DEVICES
_INERT = _PLAIN | NO_EXEC
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_LINKS = {"fd": "/proc/self/fd", "ptmx": "pts/ptmx"}
_LINKS |= {name: f"/proc/self/fd/{number}" for number, name in enumerate(("stdin", "stdout", "stderr"))}
_READ_ONLY_IN_PROC = ("bus", "fs", "irq", "sys", "sysrq-trigger")
_MASKED_IN_PROC = (
    *("acpi", "asound", "interrupts", "kcore", "keys", "latency_stats"),
    *("sched_debug", "scsi", "timer_list", "timer_stats"),
)
_MASKED_IN_SYS = ["firmware", "devices/virtual/powercap"]
_MASKED_IN_SYS += [f"devices/system/cpu/cpu{number}/thermal_throttle" for number in range(os.cpu_count() or 1)]
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def build(cell: Cell, cgroups: Cgroups, owner: tuple[int, int]) -> None:
    """In new mount, PID, IPC and network namespaces, with the capabilities to mount."""
    restrict(os.open("/", os.O_PATH), 0, recursive=True)
    binds = {target: copy_mount(source, _PLAIN | (READ_ONLY * read_only)) for target, source, read_only in cell.binds}
    # Read-only, or a command that is root could change the mode of the host's own.
    devices = {name: copy_mount(f"/dev/{name}", NO_SUID | READ_ONLY) for name in _DEVICES}
    limits = {name: copy_mount(folder, _INERT | READ_ONLY) for name, folder in cgroups.folders.items()}
    proc, system = new_mount("proc", _INERT), new_mount("sysfs", _INERT | READ_ONLY)
    root = _overlay(cell.image)
    become_root(root)

    points = _MountPoints(root)
    for path, text in cell.texts.items():
        points.write(path, text)
    proc_point = points.make("/proc")
    attach(system, points.make("/sys"))
    dev = _populate_dev(points.make("/dev"), devices, cell.shm, points)
    _show_limits(beneath(system, "fs/cgroup"), limits)
    _mask(system, _MASKED_IN_SYS, dev)
    for path, options, filled in cell.scratch:
        _scratch(points, path, options, owner if filled else None)
    for target, mount in binds.items():
        # Within the host's folders no link is followed, so one that a command has made cannot lead a mask astray.
        outer = max((each for each in binds if target.startswith(f"{each}/")), key=len, default=None)
        is_folder = stat.S_ISDIR(os.fstat(mount).st_mode)
        attach(mount, beneath(binds[outer], target[len(outer) + 1 :]) if outer else points.make(target, is_folder))
    if not os.path.isdir(cell.workdir):
        points.make(cell.workdir)
    attach(proc, proc_point)
    for name in _READ_ONLY_IN_PROC:
        with contextlib.suppress(FileNotFoundError):
            attach(copy_mount(name, READ_ONLY, proc), beneath(proc, name))
    _mask(proc, _MASKED_IN_PROC, dev)
    restrict(dev, READ_ONLY)
    restrict(root, READ_ONLY)


class _MountPoints:
    """Makes files and folders in the image, or in the run's memory, and never in a folder of the host."""

    def __init__(self, root: int) -> None:
        self._own = {os.fstat(root).st_dev}

    def allow(self, mount: int) -> None:
        self._own.add(os.fstat(mount).st_dev)

    def make(self, path: str, is_folder: bool = True) -> int:
        """Links are followed, as Docker does, and what they name is made."""
        if not os.path.exists(path):
            real = self._with_parent(os.path.realpath(path))
            os.mkdir(real, 0o755) if is_folder else os.mknod(real, 0o644)
        return os.open(path, os.O_PATH)

    def write(self, path: str, text: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self._with_parent(path))
        with open(path, "xb", buffering=0) as file:
            file.write(os.fsencode(text))

    def _with_parent(self, path: str) -> str:
        if os.fstat(self.make(os.path.dirname(path))).st_dev not in self._own:
            raise OSError(errno.EXDEV, "A link in the image leads this path into another mount", path)
        return path


def _overlay(image: str) -> int:
    """Its upper layer takes only mount points and the files for /etc, and is closed before the command starts."""
    lower, stage = os.open(image, _FOLDER), new_mount("tmpfs", _PLAIN)
    attach(stage, os.open(os.path.dirname(image), os.O_PATH))
    os.fchdir(stage)
    for name in ("upper", "work", "root"):
        os.mkdir(name, 0o755)
    root = new_mount("overlay", _PLAIN, f"lowerdir=/proc/self/fd/{lower}", "upperdir=upper", "workdir=work")
    attach(root, beneath(stage, "root"))
    return root


def _populate_dev(point: int, devices: dict[str, int], shm: int, points: _MountPoints) -> int:
    attach(dev := new_mount("tmpfs", _INERT, "mode=755", "size=64k"), point)
    for name, mount in devices.items():
        os.mknod(name, dir_fd=dev)
        attach(mount, beneath(dev, name))
    for name, target in _LINKS.items():
        os.symlink(target, name, dir_fd=dev)
    folders = {
        "pts": new_mount("devpts", NO_SUID | NO_EXEC, "mode=620", "ptmxmode=666"),
        "mqueue": new_mount("mqueue", _INERT),
        "shm": new_mount("tmpfs", _INERT, f"size={shm}"),
    }
    _attach_folders(dev, folders)
    points.allow(dev)
    points.allow(folders["shm"])
    return dev


def _show_limits(point: int, limits: dict[str, int]) -> None:
    """Runtimes such as Java's size themselves by these."""
    if UNIFIED in limits:
        attach(limits[UNIFIED], point)
        return
    attach(folder := new_mount("tmpfs", _INERT, "mode=755"), point)
    _attach_folders(folder, limits)
    restrict(folder, READ_ONLY)


def _attach_folders(parent: int, mounts: dict[str, int]) -> None:
    for name, mount in mounts.items():
        os.mkdir(name, dir_fd=parent)
        attach(mount, beneath(parent, name))


def _mask(mount: int, paths: Iterable[str], dev: int) -> None:
    for path in paths:
        try:
            point = beneath(mount, path)
        except FileNotFoundError:
            continue
        is_folder = stat.S_ISDIR(os.fstat(point).st_mode)
        attach(new_mount("tmpfs", _INERT | READ_ONLY) if is_folder else copy_mount("null", READ_ONLY, dev), point)


def _scratch(points: _MountPoints, path: str, options: str, filled_for: tuple[int, int] | None) -> None:
    words, point = options.split(","), points.make(path)
    mount = new_mount("tmpfs", _INERT if "noexec" in words else _PLAIN, *(word for word in words if "=" in word))
    if filled_for:
        _copy(os.open(".", _FOLDER, dir_fd=point), mount, filled_for)
    attach(mount, point)
    points.allow(mount)


def _copy(source: int, target: int, owner: tuple[int, int]) -> None:
    """A folder's content, with its modes and times. No link is followed."""
    for name in os.listdir(source):
        found = os.lstat(name, dir_fd=source)
        if stat.S_ISLNK(found.st_mode):
            os.symlink(os.readlink(name, dir_fd=source), name, dir_fd=target)
            os.chown(name, *owner, dir_fd=target, follow_symlinks=False)
            continue
        original = os.open(name, os.O_RDONLY | os.O_NOFOLLOW, dir_fd=source)
        if stat.S_ISDIR(found.st_mode):
            os.mkdir(name, dir_fd=target)
            _copy(original, copy := os.open(name, _FOLDER, dir_fd=target), owner)
        else:
            copy = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=target)
            while os.sendfile(copy, original, None, 1 << 30):
                pass
        os.chown(copy, *owner)
        os.chmod(copy, stat.S_IMODE(found.st_mode) | (0o700 if stat.S_ISDIR(found.st_mode) else 0o600))
        os.utime(copy, ns=(found.st_atime_ns, found.st_mtime_ns))
        os.close(original)
        os.close(copy)
