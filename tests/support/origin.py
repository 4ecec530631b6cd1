"""Servers for tests to reach: any conversation over TCP or TLS, and an HTTP origin that records requests."""

import socket
import ssl
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import h11


class Listener:
    """Calls `converse(socket)` in a thread for each connection. Port 0 picks a free one."""

    def __init__(self, converse, address="127.0.0.1", port=0, tls: ssl.SSLContext | None = None):
        self._converse = converse
        self._tls = tls
        self._socket = socket.create_server((address, port), backlog=512)
        self.address, self.port = self._socket.getsockname()
        self.connections = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                sock, _ = self._socket.accept()
                self.connections += 1
                threading.Thread(target=self._serve, args=(sock,), daemon=True).start()

    def _serve(self, sock):
        sock.settimeout(120)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with (
            suppress(OSError, h11.ProtocolError),
            sock,
            self._tls.wrap_socket(sock, server_side=True) if self._tls else sock as stream,
        ):
            self._converse(stream)


def echo(sock):
    while data := sock.recv(1 << 16):
        sock.sendall(data)


@dataclass
class Request:
    method: str
    target: str
    headers: list[tuple[str, str]]
    body: bytes = b""

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.headers if key == name.lower()]


@dataclass
class Reply:
    """A body given as an iterable is streamed in chunks. After status 101 the origin echoes."""

    body: bytes | Iterable[bytes] = b"hello"
    status: int = 200
    headers: list[tuple[str, str]] = field(default_factory=list)


class Origin(Listener):
    """Answers with `respond(request)`, which a test may replace, and keeps what it got in `requests`."""

    def __init__(
        self,
        address="127.0.0.1",
        port=0,
        tls: ssl.SSLContext | None = None,
        respond: Callable[[Request], Reply] = lambda _: Reply(),
    ):
        self.respond = respond
        self.requests: list[Request] = []
        super().__init__(self._speak_http, address, port, tls)

    def _speak_http(self, sock):
        http = h11.Connection(h11.SERVER)
        while request := _read_request(sock, http):
            self.requests.append(request)
            reply = self.respond(request)
            if reply.status == 101:
                sock.sendall(http.send(h11.InformationalResponse(status_code=101, headers=reply.headers)))
                return echo(sock)
            whole = isinstance(reply.body, bytes)
            length = [("Content-Length", str(len(reply.body)))] if whole else []
            sock.sendall(http.send(h11.Response(status_code=reply.status, headers=reply.headers + length)))
            if request.method != "HEAD":
                for piece in [reply.body] if whole else reply.body:
                    sock.sendall(http.send(h11.Data(piece)))
            sock.sendall(http.send(h11.EndOfMessage()))
            http.start_next_cycle()
        return None


def _read_request(sock, http) -> Request | None:
    pieces = []
    while True:
        match event := http.next_event():
            case h11.NEED_DATA:
                if http.they_are_waiting_for_100_continue:
                    sock.sendall(http.send(h11.InformationalResponse(status_code=100, headers=[])))
                http.receive_data(sock.recv(1 << 16))
            case h11.Request():
                head = event
            case h11.Data():
                pieces.append(event.data)
            case h11.EndOfMessage():
                headers = [(name.decode(), value.decode("latin-1")) for name, value in head.headers]
                return Request(head.method.decode(), head.target.decode(), headers, b"".join(pieces))
            case _:
                return None
