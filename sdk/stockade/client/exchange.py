"""One framed request to the supervisor: stdin goes up while output comes down. `wire` has the format."""

import contextlib
import functools
import json
import os
import select
import socket
import threading
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from datetime import timedelta
from typing import Any

from stockade import errors
from stockade.client import connection, wire
from stockade.client.cancellation import on_cancel
from stockade.client.link import Link, chunk
from stockade.client.wire import Frame
from stockade.host.home import Home
from stockade.outcomes import Isolation

_ACCEPT_MILLISECONDS = 5000
# How a supervisor of release 0.1.0, which sends no FACTS, announces a fallback.
_FIRST_RELEASE_FALLBACKS = {
    b"This ran UNSANDBOXED on the bare host, ": Isolation.NONE,
    b"This ran under bubblewrap, ": Isolation.BUBBLEWRAP,
}


class Exchange:
    """Iterate for output and notices; afterwards `result` is set. `cancel` and `resize` suit any thread."""

    def __init__(
        self,
        path: str,
        request: dict[str, Any],
        stdin: Iterable[bytes] | None = None,
        *,
        home: Home | None = None,
        whole: Iterable[str] = (),
    ) -> None:
        """`whole` names the streams that only the caller's or the operator's own cap may cut."""
        self._path, self._stdin = path, stdin
        self._query = f"{wire.FACTS_QUERY}=1&{wire.WHOLE_QUERY}={'+'.join(whole)}"
        self._home = home or Home()
        self._handle = os.urandom(8).hex()
        self._input_error: Exception | None = None
        self._accepted = self._cancelled = False
        self._payload = _encode(request)
        self.result: dict[str, Any] = {}
        self.facts: dict[str, Any] = {}
        """The keys of the result that are known so far. They hold if contact is lost."""
        self.admitted_at: float | None = None
        """When any wait for approval or in the queue ended, by `time.monotonic`."""

    def __iter__(self) -> Generator[tuple[Frame, bytes], None, None]:
        link = connection.begin("POST", f"{self._path}?handle={self._handle}&{self._query}", home=self._home)
        sock = link.sock
        try:
            with connection.lost_contact(self._home), on_cancel(self.cancel):
                if self._cancelled:
                    raise errors.Unavailable("The caller cancelled the command before it was sent.")
                self._send_request(link)
                # The head of the answer shows that the supervisor knows the handle.
                connection.await_answer(link)
                self._accepted = True
                if self._cancelled:
                    self.cancel()
                yield from self._frames(link)
        except errors.StockadeError as error:
            if self._input_error and isinstance(error, errors.Unavailable):
                raise self._input_error from None
            raise
        except BaseException:
            self._abandon(sock)
            raise
        finally:
            # This also wakes a thread that is still sending stdin.
            _hang_up(sock)
            link.close()

    def cancel(self) -> bool:
        """End the command: now, or as soon as the supervisor has it. True if it was told now."""
        self._cancelled = True
        return self._accepted and self._tell("cancel", {})

    def resize(self, rows: int, columns: int) -> None:
        self._tell("resize", {"rows": rows, "columns": columns})

    def _abandon(self, sock: socket.socket) -> None:
        """Cancel when nobody will read on, and the request may still be on its way."""
        if self._tell("cancel", {}) or self._accepted or sock.fileno() < 0:
            return
        answered = select.poll()
        answered.register(sock, select.POLLIN)
        answered.poll(_ACCEPT_MILLISECONDS)
        self._tell("cancel", {})

    def _tell(self, action: str, body: dict[str, int]) -> bool:
        try:
            path = f"/v1/commands/{self._handle}/{action}"
            return bool(connection.call("POST", path, body, home=self._home, start=False)["found"])
        except errors.StockadeError:
            return False

    def _send_request(self, link: Link) -> None:
        link.send(wire.pack(Frame.REQUEST, self._payload), more=self._stdin is not None)

    def _admitted(self, link: Link) -> None:
        if self.admitted_at is not None:
            return
        self.admitted_at = time.monotonic()
        if self._stdin is None:
            return
        # A daemon, since a read from a terminal cannot be interrupted; with its own descriptor, since it may
        # outlive this one.
        arguments = (link.sock.dup(), self._stdin)
        threading.Thread(target=self._send_input, args=arguments, name="stockade stdin", daemon=True).start()

    def _send_input(self, sock: socket.socket, stdin: Iterable[bytes]) -> None:
        with sock:
            try:
                for data in filter(None, stdin):
                    if not _sent(sock, chunk(data)):
                        return
            except Exception as error:
                # Breaking the connection makes the supervisor end the command: half of its input is not all.
                self._input_error = error
                _hang_up(sock)
            else:
                _sent(sock, chunk(b""))

    def _frames(self, link: Link) -> Iterator[tuple[Frame, bytes]]:
        sends_facts = wire.FACTS_HEADER in link.headers
        if not sends_facts:
            self._admitted(link)
        while True:
            kind, size = wire.HEAD.unpack(link.read(wire.HEAD.size))
            payload = link.read(size)
            if kind == Frame.ERROR:
                raise errors.from_wire(json.loads(payload))
            if kind == Frame.RESULT:
                self.result = json.loads(payload)
                return
            if kind == Frame.FACTS:
                self.facts = json.loads(payload)
                self._admitted(link)
                continue
            if kind == Frame.NOTICE and not sends_facts:
                for opening in filter(payload.startswith, _FIRST_RELEASE_FALLBACKS):
                    self.facts = {"isolation": _FIRST_RELEASE_FALLBACKS[opening]}
            yield Frame(kind), payload


def ask(path: str, request: Mapping[str, Any], home: Home) -> Any:
    """A POST with a plain JSON answer. Cancelling it hangs up, which the supervisor notices."""
    payload = _encode(request)
    link = connection.begin("POST", path, home=home)
    with connection.lost_contact(home), contextlib.closing(link), on_cancel(functools.partial(_hang_up, link.sock)):
        return connection.json_answer(link, payload)


def _encode(request: Mapping[str, Any]) -> bytes:
    """JSON, with paths, durations and spec models in their plain forms."""
    try:
        payload = json.dumps(request, default=_plain).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise errors.InvalidInput(f"An argument cannot be sent: {error}.") from None
    if len(payload) > wire.MAX_REQUEST_BYTES:
        raise errors.InvalidInput("The command is too long. Pass large data on stdin or in a file.")
    return payload


def _hang_up(sock: socket.socket) -> None:
    """Unlike closing, this wakes the threads that wait on the socket."""
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


def _plain(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise TypeError(f"expected text, a number, a path, a list or a mapping, not {type(value).__name__}")


def _sent(sock: socket.socket, data: bytes) -> bool:
    try:
        sock.sendall(data, socket.MSG_NOSIGNAL)
    except OSError:
        return False
    return True
