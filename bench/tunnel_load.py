"""The client and the origin of the tunnel benchmark. Bare epoll loops leave the CPU to the proxy."""

import select
import socket
import ssl
import time
from contextlib import suppress

Endpoint = tuple[str, int]
_BULK = b"bulk"
_ANSWER = b"done"


def serve(listener: socket.socket) -> None:
    """Answer a hello and close; or, when asked for bulk, send until the client leaves."""
    block = bytes(1 << 20)
    waiting: dict[int, socket.socket] = {}
    with select.epoll() as poller:
        poller.register(listener, select.EPOLLIN)
        while True:
            for fd, _ in poller.poll():
                if fd == listener.fileno():
                    sock, _ = listener.accept()
                    waiting[sock.fileno()] = sock
                    poller.register(sock, select.EPOLLIN)
                    continue
                with waiting.pop(fd) as sock, suppress(OSError):
                    bulk = sock.recv(1 << 16).endswith(_BULK)
                    sock.sendall(_ANSWER)
                    while bulk:
                        sock.sendall(block)


class Client:
    """Opens each tunnel with a real TLS hello, which the gate reads on port 443. The rest is in the clear."""

    def __init__(self, host: str, port: int) -> None:
        self._request = f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n\r\n".encode()
        outgoing = ssl.MemoryBIO()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=host)
        with suppress(ssl.SSLWantReadError):
            tls.do_handshake()
        self._hello = outgoing.read()

    def megabytes_per_second(self, proxy: Endpoint, seconds: float) -> float:
        buffer, total = bytearray(1 << 20), 0
        with self._ask(proxy) as sock:
            sock.settimeout(10)
            self._greet(sock, _BULK)
            start = time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds:
                if not (count := sock.recv_into(buffer)):
                    raise RuntimeError("The proxy closed the tunnel.")
                total += count
        return total / elapsed / 1e6

    def tunnels_per_second(self, proxy: Endpoint, total: int, at_once: int) -> float:
        """A tunnel counts once the origin's answer has come back through it."""
        tunnels: dict[int, socket.socket] = {}
        greeted: set[int] = set()
        unopened = total
        start = time.perf_counter()
        with select.epoll() as poller:
            while unopened or tunnels:
                while unopened and len(tunnels) < at_once:
                    unopened -= 1
                    sock = self._ask(proxy)
                    tunnels[sock.fileno()] = sock
                    poller.register(sock, select.EPOLLIN)
                if not (ready := poller.poll(10)):
                    raise RuntimeError("The proxy stopped answering.")
                for fd, _ in ready:
                    if fd not in greeted:
                        self._greet(tunnels[fd])
                        greeted.add(fd)
                        continue
                    greeted.remove(fd)
                    with tunnels.pop(fd) as sock:
                        if sock.recv(99) != _ANSWER:
                            raise RuntimeError("The origin's answer did not come through.")
        return total / (time.perf_counter() - start)

    def _ask(self, proxy: Endpoint) -> socket.socket:
        sock = socket.socket()
        sock.connect(proxy)
        sock.sendall(self._request)
        return sock

    def _greet(self, sock: socket.socket, wish: bytes = b"") -> None:
        reply = sock.recv(4096)
        if reply.split()[1:2] != [b"200"]:
            raise RuntimeError(f"The proxy refused the tunnel: {reply[:200]!r}")
        sock.sendall(self._hello + wish)
