"""Reads what the kernel holds about the agent, from within its PID namespace. It runs none of the agent's files.

It holds a capability that no agent has, so none can trace it. Files are tried with the agent's effective IDs.
"""

import contextlib
import errno
import itertools
import json
import os
import re
import socket
import stat
import sys
from collections.abc import Iterator
from typing import Any

NAMESPACES = ("pid", "net", "ipc", "uts", "mnt", "cgroup")
KERNEL_FOLDERS = ("/proc/", "/sys/", "/dev/")
_CGROUP_FILES = (
    *("memory.max", "memory.swap.max", "cpu.max", "pids.max"),
    *("memory/memory.limit_in_bytes", "memory/memory.memsw.limit_in_bytes", "pids/pids.max"),
    *("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"),
)
_MOST_ENTRIES = 50_000
_MOST_LINKS = 40
_CANARY_FOLDER = "/dev/shm"


def read(path: str) -> str | None:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return None


def status(pid: int) -> dict[str, str]:
    pairs = (line.partition(":") for line in (read(f"/proc/{pid}/status") or "").split("\n"))
    # The name is the agent's to choose.
    return {key: " ".join(value.split()) for key, _, value in pairs if key and key != "Name"}


def processes(container: str) -> list[int]:
    """Oldest first. A process can change its name and its parent, but neither its cgroup nor the time it began."""
    members = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        if container in (read(f"/proc/{pid}/cgroup") or "") and (line := read(f"/proc/{pid}/stat")):
            members.append((int(line.rpartition(")")[2].split()[19]), int(pid)))
    return [pid for _, pid in sorted(members)]


def mounts(pid: int) -> dict[str, list[str]]:
    """The kernel's line on each mount point. Of several at one point, the last is on top."""
    with open(f"/proc/{pid}/mountinfo", errors="surrogateescape", newline="\n") as table:
        rows = [line.split(" ") for line in table]
    return {re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), row[4]): row for row in rows}


def resolve(root: str, path: str) -> str:
    """Where a path leads for the agent. The kernel would follow an absolute link into this container's root."""
    done, rest, links = "/", path.split("/"), 0
    while rest and links < _MOST_LINKS:
        here = os.path.normpath(os.path.join(done, rest.pop(0)))
        try:
            target = os.readlink(root + here)
        except OSError:
            done = here
        else:
            done, rest, links = "/" if target.startswith("/") else done, target.split("/") + rest, links + 1
    return done


def takes_files(folder: str) -> bool:
    """Make a file that has no name, and so leaves no trace. Only a refusal counts as no."""
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o600))
    except OSError as error:
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EOPNOTSUPP)
    return True


def _walk(top: str) -> Iterator[os.DirEntry[str]]:
    """Breadth first, so that a limit cuts off only what lies deepest."""
    folders = [top]
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                yield entry
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)


def sockets(root: str, tops: list[str]) -> dict[str, list[int]]:
    """Device and inode of the unix sockets at and below these paths. None is connected to."""
    found = {}
    for top in tops:
        entries = itertools.islice(_walk(root + top), _MOST_ENTRIES)
        for path in (root + top, *(entry.path for entry in entries if not entry.is_file(follow_symlinks=False))):
            with contextlib.suppress(OSError):
                if stat.S_ISSOCK((facts := os.lstat(path)).st_mode):
                    found[path.removeprefix(root)] = [facts.st_dev, facts.st_ino]
    return found


def _finds_canary_socket() -> bool:
    with socket.socket(socket.AF_UNIX) as canary:
        canary.bind(f"{_CANARY_FOLDER}/canary.sock")
        return bool(sockets("", [_CANARY_FOLDER]))


def _first_of_namespace(order: dict[str, Any]) -> dict[str, Any]:
    return {
        "is_gate": order["keeper"] in (read("/proc/1/cgroup") or ""),
        "capabilities": status(1).get("CapPrm", "0"),
        "uids": status(1).get("Uid", "").split(),
        "deadline": read(f"/proc/1/root{order['deadline_file']}"),
    }


def testify(order: dict[str, Any]) -> dict[str, Any]:
    pid = next(iter(processes(order["agent"])), None) or sys.exit("the agent has no process")
    table = mounts(pid)
    facts: dict[str, Any] = {
        "status": status(pid),
        "namespaces": {kind: os.readlink(f"/proc/{pid}/ns/{kind}") for kind in NAMESPACES},
        "mounts": {point: row[5][:2] == "rw" for point, row in table.items()},
        "in_memory": [point for point, row in table.items() if row[row.index("-") + 1] == "tmpfs"],
        "gate_processes": len(processes(order["gate"])),
        "first": _first_of_namespace(order),
        "finds_sockets": _finds_canary_socket(),
    }
    root = f"/proc/self/fd/{os.open(f'/proc/{pid}/root', os.O_PATH)}"
    os.setgroups([])
    os.setegid(int(facts["status"]["Gid"].split()[1]))
    os.seteuid(int(facts["status"]["Uid"].split()[1]))
    own = [resolve(root, path) for path in order["writable"]]
    given = [point for point in table if point not in ("/", *own) and not f"{point}/".startswith(KERNEL_FOLDERS)]
    data = os.statvfs(root + resolve(root, order["data"]))
    return facts | {
        "own": own,
        "data": resolve(root, order["data"]),
        "written": [point for point in table if takes_files(root + point)],
        "sockets": sockets(root, [*given, "/run"]),
        "cgroup": {name: text.strip() for name in _CGROUP_FILES if (text := read(f"{root}/sys/fs/cgroup/{name}"))},
        "data_size": data.f_blocks * data.f_frsize,
    }


if __name__ == "__main__":
    print(json.dumps(testify(json.loads(sys.argv[1]))))
