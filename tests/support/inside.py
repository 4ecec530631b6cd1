"""Runs inside a run, and prints as JSON what confines it. It needs only the standard library."""

import contextlib
import ctypes
import errno
import glob
import json
import os
import resource
import socket
import stat
import struct
import threading

MARK, REACHED = 0x5AFE5AFE, 4242
NUMBERS = {"x86_64": (317, 56, 41, 135), "aarch64": (277, 220, 198, 92)}
SECCOMP, CLONE, SOCKET, PERSONALITY = NUMBERS[os.uname().machine]
# The kernel's own probes use two numbers of this gap, and pass no filter.
GAP = range(335, 424)
LIMITS = ("memory.max", "memory.swap.max", "cpu.max", "pids.max", "pids/pids.max", "cpu/cpu.cfs_quota_us")
LIMITS += ("cpu/cpu.cfs_period_us", "memory/memory.limit_in_bytes", "memory/memory.memsw.limit_in_bytes")
# Docker may let a command that is root make files there, and the native runner does not.
OPEN_TO_ROOT = {"/dev", "/sys/fs/cgroup"}
libc = ctypes.CDLL(None, use_errno=True)


def text(path):
    with open(path) as file:
        return file.read()


def call(*arguments):
    return libc.syscall(*(ctypes.c_long(each) if isinstance(each, int) else each for each in arguments))


def refused_calls():
    """None is carried out: a second filter hands each marked call that the first lets through to a thread."""
    steps = ((0x20, 0, 0, 56), (0x15, 0, 1, MARK), (6, 0, 0, 0x7FC00000), (6, 0, 0, 0x7FFF0000))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    listener = call(SECCOMP, 1, 8, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0, 0)
    assert listener > 0

    def answer():
        while call_to_listener(0xC0502100, heard := ctypes.create_string_buffer(80)) == 0:
            call_to_listener(0xC0182101, ctypes.create_string_buffer(heard.raw[:8] + struct.pack("qiI", REACHED, 0, 0)))

    def call_to_listener(request, data):
        return libc.ioctl(listener, ctypes.c_ulong(request), data)

    threading.Thread(target=answer, daemon=True).start()
    cases = [(number, 0) for number in range(600) if number not in GAP]
    cases += [(CLONE, 1 << bit) for bit in range(32)] + [(SOCKET, family) for family in range(50)]
    cases += [(PERSONALITY, value) for value in (8, 0x20000, 0x40000, 0x400000, 0xFFFFFFFF)]
    return {
        f"{number}({first})": errno.errorcode[ctypes.get_errno()]
        for number, first in cases
        if call(number, first, 0, 0, 0, 0, MARK) != REACHED
    }


def mounts():
    found = {}
    for line in text("/proc/self/mountinfo").splitlines():
        place, _, source = line.partition(" - ")
        (point, flags), (kind, _, options) = place.split()[4:6], source.split()
        size = [word for word in options.split(",") if word.startswith("size=")]
        found[point] = {"kind": kind, "flags": flags.split(","), "size": size}
    return found


def is_masked(path, points):
    return os.path.samefile(path, "/dev/null") or (points[path]["kind"] == "tmpfs" and not os.listdir(path))


def can_write(path):
    if not os.path.isdir(path):
        return stat.S_ISREG(os.stat(path).st_mode) and os.access(path, os.W_OK)
    with contextlib.suppress(OSError):
        os.close(os.open(f"{path}/probe", os.O_CREAT | os.O_EXCL))
        os.unlink(f"{path}/probe")
        return True
    return False


def devices():
    paths = [os.path.join(folder, name) for folder, _, names in os.walk("/dev") for name in names]
    found = {path: os.lstat(path) for path in paths}
    return {path: [each.st_rdev, each.st_mode] for path, each in found.items() if not stat.S_ISLNK(each.st_mode)}


def main():
    status = dict(line.split(":", 1) for line in text("/proc/self/status").splitlines())
    points = mounts()
    of_the_kernel = [path for path in points if path.startswith(("/proc/", "/sys/")) and "/cgroup" not in path]
    cgroup = {name: f"/sys/fs/cgroup/{name}" for name in LIMITS}
    same = {
        "users": [status[key].split() for key in ("Uid", "Gid", "Umask")] + [sorted({os.getgid(), *os.getgroups()})],
        "accounts": [text(f"/etc/{name}") for name in ("passwd", "group", "hosts", "resolv.conf")],
        "owners": {path: [os.stat(path).st_uid, os.stat(path).st_mode] for path in ("/usr", "/etc/shadow", "/tmp")},
        "privileges": {key: status[key].strip() for key in status if key.startswith(("Cap", "NoNew"))},
        "seccomp": status["Seccomp"].strip(),
        "variables": dict(os.environ),
        "place": [os.getcwd(), socket.gethostname(), sorted(os.listdir("/proc/self/fd"))],
        "network": [sorted(os.listdir("/sys/class/net")), text("/proc/sys/net/ipv4/ip_forward")],
        "ipv6": [text(path) for path in glob.glob("/proc/sys/net/ipv6/conf/lo/disable_ipv6")],
        "devices": devices(),
        "writable": sorted(
            filter(can_write, {*points, "/usr", "/etc/passwd", "/proc/sys/kernel/hostname"} - OPEN_TO_ROOT)
        ),
        "limits": {name: text(path) for name, path in cgroup.items() if os.path.exists(path)},
        "open files": resource.getrlimit(resource.RLIMIT_NOFILE),
    }
    masked = [path for path in of_the_kernel if is_masked(path, points)]
    namespaces = {name: os.readlink(f"/proc/self/ns/{name}") for name in ("pid", "net", "mnt", "ipc", "uts", "cgroup")}
    print(
        json.dumps(
            {"same": same, "mounts": points, "masked": masked, "namespaces": namespaces, "refused": refused_calls()}
        )
    )


if __name__ == "__main__":
    main()
