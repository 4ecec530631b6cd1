"""A pod without a fence, for `verify`. It prints its PID limit, and each visit that it gets or makes.

Its arguments are its own address, and the address and port of a listener in the sandbox.
"""

import contextlib
import select
import socket
import time

from stockade_egress.pod.pids import pod_limit

PORT = 8053
PIDS, CAME, WENT = "pids", "came", "went"
_SECONDS = 120


def _visit(address: str, port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((address, port), timeout=1):
        return True
    return False


def main(arguments: list[str]) -> None:
    own, sandbox, port = arguments
    family = socket.AF_INET6 if ":" in own else socket.AF_INET
    stream, datagrams = socket.create_server((own, PORT), family=family), socket.socket(family, socket.SOCK_DGRAM)
    datagrams.bind((own, PORT))
    # The control: what the agent must not be able to do shows in the log when this pod does it.
    _visit(own, PORT)
    datagrams.sendto(b".", (own, PORT))
    if _visit(sandbox, int(port)):
        print(WENT, sandbox)
    print(PIDS, pod_limit(elsewhere=1), flush=True)
    end = time.monotonic() + _SECONDS
    while (left := end - time.monotonic()) > 0:
        for ready in select.select([stream, datagrams], [], [], left)[0]:
            if ready is stream:
                visitor, peer = stream.accept()
                visitor.close()
            else:
                peer = datagrams.recvfrom(1)[1]
            print(CAME, "tcp" if ready is stream else "udp", peer[0], flush=True)
