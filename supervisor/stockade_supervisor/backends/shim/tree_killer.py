"""Kills one command's processes. It runs as a script in a helper container that shares the sandbox's PID
namespace and user but not its cgroup, so it works when the sandbox is at its PID limit.

Arguments: the command's mark in bytes, and its session id (0 if unknown). Standard library only.
"""

import contextlib
import os
import signal
import sys
import time

_SECONDS = 10


def members(mark: str, session: str) -> set[int]:
    """Live processes with the mark or in the session, and their descendants."""
    found, parents = set(), {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with (
            contextlib.suppress(OSError, ValueError),
            open(f"/proc/{pid}/stat") as stat,
            open(f"/proc/{pid}/limits") as limits,
        ):
            fields = stat.read().rpartition(")")[2].split()
            state, parent, _, leader = fields[:4]
            # A process whose first thread has ended shows as a zombie while its other threads run.
            if state != "Z" or fields[17] != "1":
                parents[int(pid)] = int(parent)
                if leader == session != "0" or f" {mark} " in limits.read():
                    found.add(int(pid))
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return found


def kill_tree(mark: str, session: str) -> bool:
    """Stopping them all first keeps a fork bomb from refilling the places that are freed."""
    give_up = time.monotonic() + _SECONDS
    stopped: set[int] = set()
    while (found := members(mark, session)) and time.monotonic() < give_up:
        number = signal.SIGKILL if found <= stopped else signal.SIGSTOP
        stopped |= found
        for pid in found:
            with contextlib.suppress(OSError):
                os.kill(pid, number)
        time.sleep(0.005)
    for pid in found:
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    return not found


if __name__ == "__main__":
    print("done" if kill_tree(*sys.argv[1:]) else "some processes would not die")
