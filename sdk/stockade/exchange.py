"""One framed request to the supervisor: stdin goes up while output comes down. `wire` has the format."""

import contextlib
import http.client
import json
import os
import socket
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from stockade import connection, errors, wire
from stockade.home import Home
from stockade.wire import Frame


class Exchange:
    """Iterate for output and notices; afterwards `result` is set. `cancel` and `resize` suit any thread."""

    def __init__(
        self,
        path: str,
        request: dict[str, Any],
        stdin: Iterable[bytes] | None = None,
        *,
        home: Home | None = None,
    ) -> None:
        self._path, self._stdin = path, stdin
        self._home = home or Home()
        self._handle = os.urandom(8).hex()
        self._input_error: Exception | None = None
        self._payload = json.dumps(request).encode()
        if len(self._payload) > wire.MAX_REQUEST_BYTES:
            raise errors.InvalidInput("The command is too long. Pass large data on stdin or in a file.")
        self.result: dict[str, Any] = {}

    def __iter__(self) -> Iterator[tuple[Frame, bytes]]:
        link = connection.begin("POST", f"{self._path}?handle={self._handle}", home=self._home)
        sock = link.sock
        try:
            with connection.lost_contact(self._home):
                self._send_request(link)
                yield from self._frames(connection.answer(link))
        except (KeyboardInterrupt, SystemExit, GeneratorExit):
            self.cancel()
            raise
        except errors.Unavailable:
            if self._input_error:
                raise self._input_error from None
            raise
        finally:
            # This also wakes a thread that is still sending stdin.
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
            link.close()

    def cancel(self) -> bool:
        """End the command. False if the supervisor does not have it, or not yet."""
        return self._tell("cancel", {})

    def resize(self, rows: int, columns: int) -> None:
        self._tell("resize", {"rows": rows, "columns": columns})

    def _tell(self, action: str, body: dict[str, int]) -> bool:
        try:
            path = f"/v1/commands/{self._handle}/{action}"
            return bool(connection.call("POST", path, body, home=self._home, start=False)["found"])
        except errors.StockadeError:
            return False

    def _send_request(self, link: http.client.HTTPConnection) -> None:
        request = wire.pack(Frame.REQUEST, self._payload)
        if self._stdin is None:
            link.putheader("Content-Length", str(len(request)))
            link.endheaders(request)
            return
        link.putheader("Transfer-Encoding", "chunked")
        link.endheaders(_chunk(request))
        # A daemon, since a read from a terminal cannot be interrupted; with its own descriptor, since it may
        # outlive this one.
        arguments = (link.sock.dup(), self._stdin)
        threading.Thread(target=self._send_input, args=arguments, name="stockade stdin", daemon=True).start()

    def _send_input(self, sock: socket.socket, stdin: Iterable[bytes]) -> None:
        with sock:
            try:
                for data in filter(None, stdin):
                    if not _sent(sock, _chunk(data)):
                        return
            except Exception as error:
                # Breaking the connection makes the supervisor end the command: half of its input is not all.
                self._input_error = error
                with contextlib.suppress(OSError):
                    sock.shutdown(socket.SHUT_RDWR)
            else:
                _sent(sock, _chunk(b""))

    def _frames(self, response: http.client.HTTPResponse) -> Iterator[tuple[Frame, bytes]]:
        with response:
            while len(head := response.read(wire.HEAD.size)) == wire.HEAD.size:
                kind, size = wire.HEAD.unpack(head)
                payload = response.read(size)
                if kind == Frame.ERROR:
                    raise errors.from_wire(json.loads(payload))
                if kind == Frame.RESULT:
                    self.result = json.loads(payload)
                    return
                yield Frame(kind), payload
        raise ConnectionResetError


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def _sent(sock: socket.socket, data: bytes) -> bool:
    try:
        sock.sendall(data, socket.MSG_NOSIGNAL)
    except OSError:
        return False
    return True
