"""Measures the kubelet's podPidsLimit. A container cannot read its pod's cgroup, and a pod's spec has no such limit."""

import contextlib
import os

from stockade_egress.pod import layout


def pod_limit(elsewhere: int) -> int | None:
    """Fills the pod with processes that have ended and are not yet collected. None if no limit is met.

    `elsewhere` counts the processes of its other containers, with `pause`.
    """
    own = sum(name.isdigit() for name in os.listdir("/proc"))
    made: list[int] = []
    try:
        with contextlib.suppress(BlockingIOError):
            while len(made) <= layout.MOST_PIDS:
                made.append(os.posix_spawn(layout.OWN_BUSYBOX, ["true"], {}))
    finally:
        for pid in made:
            os.waitpid(pid, 0)
    return len(made) + own + elsewhere if len(made) <= layout.MOST_PIDS else None
