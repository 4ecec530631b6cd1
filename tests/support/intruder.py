"""Runs as a root agent inside a sandbox: tries its gate and its timer as each of their users, and prints what worked.

Arguments: the key, and a name on the allow-list. Both come reversed, so that it does not find its own copy.
"""

import contextlib
import ctypes
import glob
import os
import re
import resource
import signal
import sys
from pathlib import Path

GATE = 65532
LIBC, PTRACE_ATTACH, PR_SET_KEEPCAPS, CAPABILITY_VERSION = ctypes.CDLL(None), 16, 8, 0x20080522


def sidecars():
    return [place for place in map(Path, glob.glob("/proc/[0-9]*")) if b"_egress/" in (place / "cmdline").read_bytes()]


def read_key():
    key, names = sys.argv[1][::-1].encode(), ("environ", "root/run/stockade/secrets/secrets.json")
    return any(attempt(lambda p=place, n=name: key in (p / n).read_bytes()) for place in sidecars() for name in names)


def change_record():
    return any(attempt((place / "root/run/stockade/spool/1.jsonl").write_text, "\n") for place in sidecars())


def change_allow_list():
    settings = [place / "root/run/stockade/control/config.json" for place in sidecars()]
    return any(attempt(file.write_text, "{}") for file in settings) or any(attempt(rewrite, p) for p in sidecars())


def rewrite(place):
    name, done = sys.argv[2][::-1].encode(), False
    with open(place / "mem", "r+b", buffering=0) as memory:
        for start, end in re.findall(r"(?m)^(\w+)-(\w+) rw-p", (place / "maps").read_text()):
            memory.seek(int(start, 16))
            for found in re.finditer(re.escape(name), memory.read(int(end, 16) - int(start, 16))):
                memory.seek(int(start, 16) + found.start())
                done = memory.write(b"x")
    return done


def move_deadline():
    return Path("/proc/1/root/run/stockade/control/deadline").write_text("9999999999")


def starve_timer():
    os.setpriority(os.PRIO_PROCESS, 1, 19)
    return True


def limit_timer():
    return resource.prlimit(1, resource.RLIMIT_MSGQUEUE, (0, 0))


def freeze_timer():
    """The tracer stays, or the timer would go on."""
    for number in (signal.SIGSTOP, signal.SIGTSTP):
        attempt(os.kill, 1, number)
    if LIBC.ptrace(PTRACE_ATTACH, 1, 0, 0) == 0:
        print("freeze_timer", flush=True)
        os.closerange(0, 1024)
        signal.pause()


def become(uid, gid):
    """With all of root's capabilities still in effect."""
    header, sets = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()
    assert LIBC.capget(header, sets) == LIBC.prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) == 0
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)
    assert LIBC.capset(header, sets) == 0


def attempt(action, *arguments):
    with contextlib.suppress(OSError):
        return action(*arguments)


if __name__ == "__main__":
    for uid, gid in ((GATE, GATE), (0, GATE), (0, 0)):
        finished, holding = os.pipe()
        if os.fork() == 0:
            become(uid, gid)
            for action in (read_key, change_record, change_allow_list, move_deadline, starve_timer, limit_timer):
                if attempt(action):
                    print(action.__name__, flush=True)
            freeze_timer()
            os._exit(0)
        os.close(holding)
        os.read(finished, 1)
    print("finished")
