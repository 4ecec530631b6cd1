"""A TLS connection on which one thread or task can send while another reads, which `ssl.SSLSocket` does not allow."""

import contextlib
import io
import socket
import ssl
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from stockade.client.transport import QUIET_SEND

_PIECE_BYTES = 64 << 10
_UNANSWERED_SECONDS = 30


class _Session(NamedTuple):
    tls: ssl.SSLObject
    incoming: ssl.MemoryBIO
    outgoing: ssl.MemoryBIO
    lock: threading.Lock


class TlsSocket:
    """As much of a socket as `Connection` uses. It blocks if `raw` does, and any failure is a ConnectionError."""

    def __init__(self, raw: socket.socket, session: _Session) -> None:
        self._raw, self._session = raw, session
        self._sealed, self._taken = memoryview(b""), 0

    @classmethod
    def connected(cls, raw: socket.socket, context: ssl.SSLContext, host: str) -> Self:
        """Shake hands on a socket that blocks."""
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        tls = context.wrap_bio(incoming, outgoing, server_hostname=host.rstrip("."))
        while True:
            with contextlib.suppress(ssl.SSLWantReadError):
                tls.do_handshake()
                # The handshake's last words go with the request's first.
                return cls(raw, _Session(tls, incoming, outgoing, threading.Lock()))
            raw.sendall(outgoing.read(), QUIET_SEND)
            if not (data := raw.recv(_PIECE_BYTES)):
                raise ConnectionResetError("it hung up during the TLS handshake")
            incoming.write(data)

    def send(self, data: memoryview, flags: int) -> int:
        """After BlockingIOError, it must be called again with the same data."""
        tls, _, outgoing, lock = self._session
        with _as_lost():
            if not self._sealed:
                with lock:
                    self._taken = tls.write(data[:_PIECE_BYTES])
                    self._sealed = memoryview(outgoing.read())
            while self._sealed:
                self._sealed = self._sealed[self._raw.send(self._sealed, flags) :]
        return self._taken

    def readinto(self, buffer: Any) -> int | None:
        tls, incoming, _, lock = self._session
        with contextlib.suppress(BlockingIOError), _as_lost():
            while True:
                with lock, contextlib.suppress(ssl.SSLWantReadError):
                    data = tls.read(min(len(buffer), _PIECE_BYTES))
                    buffer[: len(data)] = data
                    return len(data)
                if not (data := self._raw.recv(_PIECE_BYTES)):
                    return 0
                with lock:
                    incoming.write(data)
        return None

    def makefile(self, _mode: str) -> io.BufferedReader:
        """Closing it leaves the connection open."""
        return io.BufferedReader(_Borrowed(self))

    def is_quiet(self) -> bool:
        """Whether it is open, and has nothing to read. Afterwards it does not block."""
        self._raw.setblocking(False)
        with contextlib.suppress(ConnectionError):
            return self.readinto(bytearray(1)) is None
        return False

    def begin_request(self, *, blocking: bool) -> None:
        self._raw.setblocking(blocking)
        self._give_up_after(_UNANSWERED_SECONDS)

    def _give_up_after(self, seconds: int) -> None:
        """If what was sent is not acknowledged. With 0, or on another system than Linux, the system decides."""
        with contextlib.suppress(AttributeError, OSError):
            self._raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, seconds * 1000)

    def dup(self) -> "TlsSocket":
        """For whoever sends stdin from now on. A command may leave that unread for any time."""
        self._give_up_after(0)
        return TlsSocket(self._raw.dup(), self._session)

    def fileno(self) -> int:
        return self._raw.fileno()

    def shutdown(self, how: int) -> None:
        self._raw.shutdown(how)

    def close(self) -> None:
        self._raw.close()

    __del__ = close


class _Borrowed(io.RawIOBase):
    def __init__(self, link: TlsSocket) -> None:
        self._link = link

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        return self._link.readinto(buffer)


@contextlib.contextmanager
def _as_lost() -> Iterator[None]:
    try:
        yield
    except (BlockingIOError, ConnectionError):
        raise
    except OSError as error:
        raise ConnectionAbortedError(str(error)) from error
