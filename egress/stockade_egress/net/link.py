"""A TCP socket that can be awaited or driven by callbacks, and that counts its bytes.

Every link is registered once with one edge-triggered epoll. The event loop's own socket calls register
again for each wait, which would cost more than the rest of a short tunnel.
"""

import asyncio
import errno
import os
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

CHUNK = 32 * 1024
_READABLE = select.EPOLLIN | select.EPOLLERR | select.EPOLLHUP
_WRITABLE = select.EPOLLOUT | select.EPOLLERR | select.EPOLLHUP
_READS_PER_TURN = 16
# Linux's number. A Python built against old headers, as conda's is, lacks the name.
_TCP_NOTSENT_LOWAT = 25
_UNSENT = 128 * 1024
_UNREAD = 64 * 1024
_ROOMY_LINKS = 48
_LINGER = 1.0


class Stream(Protocol):
    """A connection, plain or under TLS. `receive` gives no bytes once the peer has finished sending."""

    async def receive(self, size: int = CHUNK) -> bytes: ...
    async def send(self, data: bytes) -> None: ...
    def end_sending(self) -> None: ...
    def is_quiet(self) -> bool: ...
    def close(self) -> None: ...


class Poller:
    """One edge-triggered epoll for all links, which the running event loop watches."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.links: dict[int, Link] = {}
        self._epoll = select.epoll()
        self.loop.add_reader(self._epoll.fileno(), self._dispatch)

    def add(self, link: "Link") -> None:
        self._epoll.register(link.fd, select.EPOLLIN | select.EPOLLOUT | select.EPOLLET)
        self.links[link.fd] = link
        if len(self.links) > _ROOMY_LINKS:
            # The kernel grows each receive buffer to megabytes, which a gate can afford only for a few.
            link.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _UNREAD)

    def close(self) -> None:
        self.loop.remove_reader(self._epoll.fileno())
        self._epoll.close()

    def _dispatch(self) -> None:
        for fd, events in self._epoll.poll(0):
            if link := self.links.get(fd):
                if events & _READABLE and (callback := link.on_readable):
                    link.on_readable = None
                    callback()
                if events & _WRITABLE and (callback := link.on_writable):
                    link.on_writable = None
                    callback()


def tune(sock: socket.SocketType) -> None:
    """Accepted sockets inherit these from their listener."""
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Or an agent that stops reading would park megabytes of kernel memory in each of its tunnels.
    sock.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, _UNSENT)
    # Without probes, address translation on the way forgets a connection whose reply is minutes away.
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)


class Link:
    """Set `on_readable` or `on_writable` only after the socket said that it would block. Each fires once."""

    def __init__(self, poller: Poller, sock: socket.SocketType) -> None:
        self.sock = sock
        self.fd = sock.fileno()
        self.received = 0
        self.sent = 0
        self.on_readable: Callable[[], None] | None = None
        self.on_writable: Callable[[], None] | None = None
        self._poller = poller
        self._reads = 0
        poller.add(self)

    async def receive(self, size: int = CHUNK) -> bytes:
        self._reads += 1
        if not self._reads % _READS_PER_TURN:
            # A peer that always has more must not keep the loop to itself.
            await asyncio.sleep(0)
        while True:
            try:
                data = self.sock.recv(size)
            except BlockingIOError:
                ready, self.on_readable = self._signal()
            else:
                self.received += len(data)
                return data
            await ready

    async def send(self, data: bytes) -> None:
        while data:
            try:
                count = self.sock.send(data)
            except BlockingIOError:
                await self.writable()
            else:
                self.sent += count
                data = data[count:]

    def writable(self) -> "asyncio.Future[None]":
        ready, self.on_writable = self._signal()
        return ready

    def end_sending(self) -> None:
        with suppress(OSError):
            self.sock.shutdown(socket.SHUT_WR)

    def is_quiet(self) -> bool:
        """Whether the peer has neither closed nor sent anything unread."""
        try:
            self.sock.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def close(self) -> None:
        if self.fd >= 0:
            del self._poller.links[self.fd]
            self.fd = -1
            self.on_readable = self.on_writable = None
            self.sock.close()

    def _signal(self) -> "tuple[asyncio.Future[None], Callable[[], None]]":
        ready: asyncio.Future[None] = self._poller.loop.create_future()
        return ready, lambda: None if ready.done() else ready.set_result(None)


async def linger(link: Link) -> None:
    """Closing with unread input resets the connection, and the peer might never see the reply."""
    link.end_sending()
    with suppress(TimeoutError):
        async with asyncio.timeout(_LINGER):
            while await link.receive():
                pass


async def dial(poller: Poller, address: str, port: int) -> Link:
    """Connect to a numeric address."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    sock = socket.SocketType(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        tune(sock)
        code = sock.connect_ex((address, port))
        link = Link(poller, sock)
    except BaseException:
        sock.close()
        raise
    try:
        while code in (errno.EINPROGRESS, errno.EALREADY):
            await link.writable()
            code = sock.connect_ex((address, port))
        if code not in (0, errno.EISCONN):
            raise OSError(code, os.strerror(code))
    except BaseException:
        link.close()
        raise
    return link
