"""Compiles the seccomp filter, once, with the host's libseccomp."""

import ctypes
import errno
import functools
import os
import platform
import struct
from collections.abc import Iterator

from stockade.errors import Unavailable
from stockade_supervisor.backends.native.allowed_calls import ALLOWED
from stockade_supervisor.backends.native.launch.kernel import memory_file

_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_BELOW, _EQUAL, _MASKED = 2, 4, 7
_AS_A_TREE = (8, 2)
_UNKNOWN_NAME = -1
_NAMESPACE_FLAGS = 0x7E020000
_PERSONALITIES = (0, 8, 0x20000, 0x20008, 0xFFFFFFFF)
# AF_ALG. It and AF_VSOCK, which comes later, reach past a network namespace.
_FIRST_REFUSED_FAMILY = 38
_OLDER_PROCESSOR = {"x86_64": "x86", "aarch64": "arm"}
_FIRST_NEW_CALL, _PAST_NEW_CALLS = 450, 1024
# A C library tries a new call first, and goes back to the old one only if the kernel seems not to have it.
_NEW_CALLS_ARE_MISSING = b"".join(
    struct.pack("HBBI", *instruction)
    for instruction in (
        (0x20, 0, 0, 0),  # Load the call's number.
        (0x35, 2, 0, _PAST_NEW_CALLS),
        (0x35, 0, 1, _FIRST_NEW_CALL),
        (0x06, 0, 0, _ERRNO | errno.ENOSYS),
    )
)

_Condition = tuple[int, int, int]
"""On the first argument: a comparison and its two operands."""


def _rules() -> Iterator[tuple[str, int, _Condition | None]]:
    yield from ((name, _ALLOW, None) for name in ALLOWED)
    yield "clone", _ALLOW, (_MASKED, _NAMESPACE_FLAGS, 0)
    # Its flags lie in memory, where a filter cannot read them.
    yield "clone3", _ERRNO | errno.ENOSYS, None
    yield "socket", _ALLOW, (_BELOW, _FIRST_REFUSED_FAMILY, 0)
    yield from (("personality", _ALLOW, (_EQUAL, value, 0)) for value in _PERSONALITIES)


@functools.cache
def call_filter() -> bytes:
    """A BPF program that answers EPERM to all that is not allowed. Raises Unavailable."""
    try:
        library = ctypes.CDLL("libseccomp.so.2")
    except OSError as error:
        raise Unavailable("libseccomp is missing. Install your system's package of it (libseccomp2).") from error
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(_ERRNO | errno.EPERM))
    try:
        # Before libseccomp 2.5 this fails, and the filter is only slower.
        library.seccomp_attr_set(context, *_AS_A_TREE)
        if older := _OLDER_PROCESSOR.get(platform.machine()):
            _check(library.seccomp_arch_add(context, library.seccomp_arch_resolve_name(older.encode())))
        for name, action, condition in _rules():
            if (number := library.seccomp_syscall_resolve_name(name.encode())) != _UNKNOWN_NAME:
                packed = condition and struct.pack("IIQQ", 0, *condition)
                _check(library.seccomp_rule_add_array(context, action, number, int(bool(packed)), packed))
        with open(memory_file("filter"), "rb") as file:
            _check(library.seccomp_export_bpf(context, file.fileno()))
            file.seek(0)
            return _NEW_CALLS_ARE_MISSING + file.read()
    finally:
        library.seccomp_release(context)


def _check(result: int) -> None:
    if result < 0:
        raise Unavailable(f"libseccomp could not build the filter: {os.strerror(-result)}. Update it.")
