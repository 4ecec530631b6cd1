"""What a supervisor runs in the gate's container to reach the steward.

It hands its own stdin and stdout over, so that no byte passes through it, and stays until the steward hangs up.
"""

import os
import socket
import sys
import time

from stockade_egress.pod import layout


def main(_: list[str]) -> None:
    door = socket.socket(socket.AF_UNIX)
    for _attempt in range(500):
        if not door.connect_ex(layout.SOCKET):
            break
        time.sleep(0.02)
    else:
        sys.exit("the steward does not listen")
    socket.send_fds(door, [b"."], [0, 1])
    os.dup2(door.fileno(), 0)
    # `cat` takes a tenth of the memory. While it waits it would keep its output's pipe locked, also for the steward.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.execv(layout.OWN_BUSYBOX, ["cat"])
