"""The system calls that Python lacks. Each raises OSError."""

import ctypes
import errno
import os
import signal
import struct

NEW_MOUNTS, NEW_CGROUPS, NEW_UTS, NEW_IPC = 0x20000, 0x2000000, 0x4000000, 0x8000000
NEW_USERS, NEW_PIDS, NEW_NETWORK = 0x10000000, 0x20000000, 0x40000000
READ_ONLY, NO_SUID, NO_DEVICES, NO_EXEC = 1, 2, 4, 8
"""Attributes of a mount."""

# Calls from 424 on have one number on all processors that Docker runs on.
_OPEN_TREE, _MOVE_MOUNT, _FSOPEN, _FSCONFIG, _FSMOUNT = 428, 429, 430, 431, 432
_CLONE3, _CLOSE_RANGE, _OPENAT2, _MOUNT_SETATTR = 435, 436, 437, 442
_HERE, _EMPTY_PATH, _RECURSIVE = -100, 0x1000, 0x8000
_PRIVATE = 1 << 18
_PIDFD = 0x1000
_CLOSED_ON_EXEC_AND_SEALABLE, _ADD_SEALS, _ALL_SEALS = 3, 1033, 0xF
_NO_LINKS_AND_BENEATH = 0x04 | 0x08
_SET_PDEATHSIG, _SET_DUMPABLE, _SET_NAME, _SET_SECCOMP, _CAPBSET_DROP, _SET_NO_NEW_PRIVS = 1, 4, 15, 22, 24, 38

# PyDLL keeps the interpreter's lock, which the child of `fork_into` must wake up with.
_libc = ctypes.PyDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long


def _call(function: str, about: str, *arguments: object) -> int:
    wide = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    if (result := getattr(_libc, function)(*wide)) < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number), about)
    return int(result)


def require_calls() -> None:
    """Raises unless the kernel has these, the newest that are needed. Neither does anything with such arguments."""
    for number in (_CLONE3, _MOUNT_SETATTR):
        try:
            _call("syscall", "the system calls of Linux 5.12", number, 0, 0, 0, 0, 0)
        except OSError as error:
            if error.errno == errno.ENOSYS:
                raise


def fork_into(namespaces: int) -> tuple[int, int]:
    """The child's PID and a descriptor of it, or zeros in the child. Only for a process with one thread."""
    descriptor = ctypes.c_int()
    request = struct.pack("8Q", namespaces | _PIDFD, ctypes.addressof(descriptor), 0, 0, signal.SIGCHLD, 0, 0, 0)
    pid = _call("syscall", "new namespaces", _CLONE3, request, len(request))
    return pid, descriptor.value if pid else 0


def unshare(namespaces: int) -> None:
    _call("unshare", "new namespaces", namespaces)


def new_mount(kind: str, attributes: int, *options: str) -> int:
    """A new file system, attached nowhere."""
    context = _call("syscall", kind, _FSOPEN, kind.encode(), 1)
    for option in (f"source={kind}", *options):
        key, has_value, value = os.fsencode(option).partition(b"=")
        _call("syscall", f"{kind} with {option}", _FSCONFIG, context, len(has_value), key, value or None, 0)
    _call("syscall", kind, _FSCONFIG, context, 6, None, None, 0)
    return _call("syscall", kind, _FSMOUNT, context, 1, attributes)


def copy_mount(path: str, attributes: int, folder: int = _HERE) -> int:
    """A bind mount of a path and of all that is mounted beneath it, attached nowhere."""
    mount = _call("syscall", path, _OPEN_TREE, folder, os.fsencode(path), 1 | os.O_CLOEXEC | _RECURSIVE)
    restrict(mount, attributes, recursive=True)
    return mount


def restrict(mount: int, attributes: int, *, recursive: bool = False) -> None:
    """Add attributes, and let no later mount or unmount pass between it and the host."""
    change = struct.pack("4Q", attributes, 0, _PRIVATE, 0)
    flags = _EMPTY_PATH | (_RECURSIVE if recursive else 0)
    _call("syscall", "a mount's attributes", _MOUNT_SETATTR, mount, b"", flags, change, len(change))


def attach(mount: int, point: int) -> None:
    _call("syscall", "a mount point", _MOVE_MOUNT, mount, b"", point, b"", 0x04 | 0x40)


def beneath(folder: int, path: str) -> int:
    """Find a path without following any link."""
    how = struct.pack("3Q", os.O_PATH | os.O_CLOEXEC, 0, _NO_LINKS_AND_BENEATH)
    return _call("syscall", path, _OPENAT2, folder, os.fsencode(path), how, len(how))


def become_root(mount: int) -> None:
    """Make an attached mount the root, and drop all others."""
    os.fchdir(mount)
    _call("pivot_root", "the new root", b".", b".")
    _call("umount2", "the host's root", b".", 2)
    os.chdir("/")


def _prctl(about: str, option: int, first: object, second: object = 0) -> None:
    _call("prctl", about, option, first, second, 0, 0)


def set_name(name: str) -> None:
    _prctl("the process's name", _SET_NAME, name.encode())


def end_with_parent() -> None:
    """A change of user undoes this."""
    _prctl("the parent's death", _SET_PDEATHSIG, signal.SIGKILL)


def forbid_tracing() -> None:
    """This also closes its memory, files and program in /proc to its own user."""
    _prctl("tracing", _SET_DUMPABLE, 0)


def drop_bounding_set() -> None:
    for number in range(64):
        try:
            _prctl("capabilities", _CAPBSET_DROP, number)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return


def drop_capabilities() -> None:
    _call("capset", "capabilities", ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0)), bytes(24))
    _prctl("no new privileges", _SET_NO_NEW_PRIVS, 1)


def filter_calls(program: bytes) -> None:
    code = ctypes.create_string_buffer(program)
    _prctl("seccomp", _SET_SECCOMP, 2, struct.pack("HP", len(program) // 8, ctypes.addressof(code)))


def close_files(low: int, high: int) -> None:
    """Up to but not including `high`. conda's Python would close them one by one."""
    if low < high:
        _call("syscall", "descriptors", _CLOSE_RANGE, low, high - 1, 0)


def memory_file(name: str) -> int:
    """One that can be sealed. conda's Python lacks this call."""
    return _call("memfd_create", name, name.encode(), _CLOSED_ON_EXEC_AND_SEALABLE)


def seal(file: int) -> None:
    """Nobody can change it any more."""
    _call("fcntl", "seals", file, _ADD_SEALS, _ALL_SEALS)


def sync_disk_of(file: int) -> None:
    _call("syncfs", "the disk", file)


def write_to(path: str, text: str) -> None:
    """To a file of /proc or of a cgroup."""
    file = os.open(path, os.O_WRONLY)
    try:
        os.write(file, text.encode())
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        os.close(file)
