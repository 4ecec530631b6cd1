"""Kills one command's processes. It runs as a script in a helper container that shares the sandbox's PID
namespace and user but not its cgroup, so it works when the sandbox is at its PID limit.

Arguments: the command's mark in bytes, its session id (0 if unknown), and the PID of an interpreter that is only to be
interrupted (or 0). Standard library only.
"""

import contextlib
import os
import signal
import sys
import time

_SECONDS = 10
INTERRUPT = signal.SIGUSR2


def members(mark: str, session: str, spared: int = 0) -> set[int]:
    """Live processes with the mark or in the session, and their descendants. `spared` counts as none."""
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
            if (state != "Z" or fields[17] != "1") and int(pid) != spared:
                parents[int(pid)] = int(parent)
                if leader == session != "0" or f" {mark} " in limits.read():
                    found.add(int(pid))
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return found


def kill_tree(mark: str, session: str, spared: int = 0) -> bool:
    """Stopping them all first keeps a fork bomb from refilling the places that are freed."""
    give_up = time.monotonic() + _SECONDS
    stopped: set[int] = set()
    while (found := members(mark, session, spared)) and time.monotonic() < give_up:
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


def interrupt(mark: str, interpreter: int) -> bool:
    """It is stopped meanwhile, so that it does not go on to its next statement when a child dies."""
    # The sandbox has named this PID, so it must bear the mark itself.
    if interpreter not in members(mark, "0"):
        return kill_tree(mark, "0")
    with contextlib.suppress(OSError):
        os.kill(interpreter, signal.SIGSTOP)
    done = kill_tree(mark, "0", interpreter)
    with contextlib.suppress(OSError):
        os.kill(interpreter, INTERRUPT)
        os.kill(interpreter, signal.SIGCONT)
    return done


def main(mark: str, session: str, spared: str) -> None:
    done = interrupt(mark, int(spared)) if int(spared) else kill_tree(mark, session)
    print("done" if done else "some processes would not die")


if __name__ == "__main__":
    main(*sys.argv[1:])
