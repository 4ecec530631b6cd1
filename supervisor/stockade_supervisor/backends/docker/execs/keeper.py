"""A small process on the host that holds one background command's stdio, and so outlives the supervisor.

It reads its order from stdin, and prints a line once the command has begun. In the command's folder it keeps the
newest output of each stream, in files named STREAM.OFFSET, and at last how it ended. Whoever connects to its socket
sends one letter: WATCH, to wait for its end; or WRITE or CLOSE, followed by input. Standard library only.
"""

import contextlib
import json
import os
import select
import socket
import struct
import sys
import threading
import time
from typing import Any

from stockade_egress.trailers import TrailerFilter
from stockade_supervisor.backends.kept.ring import Ring

WATCH, WRITE, CLOSE = b"w", b"i", b"c"
TAKEN = b"."
ENDING = "ending"
ENDING_BYTES = 1024
_HEAD = struct.Struct(">BxxxI")
_CHUNK = 1 << 18
_LOOK_SECONDS = 1.0
_LAST_WORD_SECONDS = 1.0


class Keeper:
    """The link is Docker's connection to a shim that waits for its command."""

    def __init__(self, order: dict[str, Any]) -> None:
        self._link, self._listener = (socket.socket(fileno=order[key]) for key in ("link", "listener"))
        self._order, self._writing, self._began = order, threading.Lock(), False
        self._filters = {number: TrailerFilter(order["token"].encode()) for number in (1, 2)}
        self._rings = {1: Ring("stdout", order["most"]), 2: Ring("stderr", order["most"])}
        # Unseen from the start, it is in another PID namespace.
        self._shim = order["pid"] if _exists(order["pid"]) else 0

    def run(self) -> None:
        self._link.setblocking(True)
        self._listener.setblocking(True)
        with contextlib.suppress(OSError):
            self._link.sendall(self._order["lines"].encode())
            threading.Thread(target=self._accept, daemon=True).start()
            self._pump()
        for number, each in self._filters.items():
            self._rings[number].add(each.rest())
        fields = self._filters[1].fields
        ending = {
            "trailer": [field[:20].decode("ascii", "replace") for field in (fields or ())[:5]],
            "began": self._began,
            "lost": any(ring.lost for ring in self._rings.values()),
            "at": time.time(),
        }
        # In place: its blocks are there already, however full the disk is.
        with contextlib.suppress(OSError), open(ENDING, "r+") as file:
            file.write(json.dumps(ending))
        # Input may be what has ended the command, and its sender must still hear that it was taken.
        self._writing.acquire(timeout=_LAST_WORD_SECONDS)

    def _pump(self) -> None:
        buffer = bytearray()
        while any(each.fields is None for each in self._filters.values()) and (data := self._receive()):
            buffer += data
            while len(buffer) >= _HEAD.size and len(buffer) >= (end := _HEAD.size + _HEAD.unpack_from(buffer)[1]):
                self._keep(1 if buffer[0] == 1 else 2, bytes(buffer[_HEAD.size : end]))
                del buffer[:end]

    def _receive(self) -> bytes:
        """Docker can leave the connection open for ever when its container dies, so the shim is watched too."""
        watch, gone = select.poll(), False
        watch.register(self._link, select.POLLIN)
        while not watch.poll(_LOOK_SECONDS * 1000):
            if gone or not os.path.exists(ENDING):
                return b""
            gone = bool(self._shim) and not _exists(self._shim)
        return self._link.recv(_CHUNK)

    def _keep(self, number: int, data: bytes) -> None:
        data = self._filters[number].feed(data)
        if number == 1 and data and not self._began:
            self._began, data = True, data.removeprefix(b"\n")
            with contextlib.suppress(OSError):
                os.write(1, b"\n")
        self._rings[number].add(data)

    def _accept(self) -> None:
        while True:
            threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, caller: socket.socket) -> None:
        with caller, contextlib.suppress(OSError):
            if (wish := caller.recv(1)) not in (WRITE, CLOSE):
                caller.recv(1)
                return
            with self._writing:
                self._link.send(b"")
                while data := caller.recv(_CHUNK):
                    self._link.sendall(data)
                if wish == CLOSE:
                    self._link.shutdown(socket.SHUT_WR)
                caller.send(TAKEN)


def _exists(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


if __name__ == "__main__":
    _order = json.loads(sys.stdin.readline())
    # No child of the supervisor's, which then has none to wait for.
    if not os.fork():
        Keeper(_order).run()
