"""One HTTP request on one connection to the supervisor.

Importing `http.client`, with its TLS and mail parsers, would be a fifth of the time that `stockade run` takes.
"""

import socket


class Link:
    """A connection that ends part-way raises ConnectionError."""

    def __init__(self, sock: socket.socket, head: str) -> None:
        """`head` is the request's first lines, each with its line end."""
        self.sock = sock
        self.headers: dict[str, str] = {}
        self._head = head
        self._reader = sock.makefile("rb")
        self._chunk_left = 0

    def send(self, body: bytes, *, more: bool = False) -> None:
        """With `more`, the caller goes on sending `chunk`s on the socket, and ends with an empty one."""
        framing = "Transfer-Encoding: chunked" if more else f"Content-Length: {len(body)}"
        head = f"{self._head}Connection: close\r\n{framing}\r\n\r\n".encode()
        self.sock.sendall(head + (chunk(body) if more else body), socket.MSG_NOSIGNAL)

    def status(self) -> int:
        """Wait for the answer's head. Its headers then have lower-case names."""
        status = int(self._line().split()[1])
        while line := self._line():
            name, _, value = line.partition(":")
            self.headers[name.lower()] = value.strip()
        return status

    def body(self) -> bytes:
        return self._exactly(int(self.headers["content-length"]))

    def read(self, size: int) -> bytes:
        """The next bytes of a chunked answer."""
        parts = []
        while size:
            if not self._chunk_left:
                # Each chunk but the first comes after the line end of the one before.
                self._chunk_left = int(self._line() or self._line(), 16)
                if not self._chunk_left:
                    raise ConnectionResetError
            parts.append(self._exactly(min(size, self._chunk_left)))
            size -= len(parts[-1])
            self._chunk_left -= len(parts[-1])
        return b"".join(parts)

    def close(self) -> None:
        self._reader.close()
        self.sock.close()

    def _line(self) -> str:
        if not (line := self._reader.readline()).endswith(b"\r\n"):
            raise ConnectionResetError
        return line[:-2].decode("latin-1")

    def _exactly(self, size: int) -> bytes:
        if len(data := self._reader.read(size)) < size:
            raise ConnectionResetError
        return data


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)
