"""One framed request to the supervisor: stdin goes up while output comes down. `wire` has the format."""

import contextlib
import json
import os
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from stockade import errors
from stockade.client import wire
from stockade.client.connection import Call, Connection, connect, lost_contact
from stockade.client.inputs import Local
from stockade.client.transport import Transport, finish
from stockade.client.wire import Frame
from stockade.host.home import Home
from stockade.outcomes import Isolation

if TYPE_CHECKING:
    from stockade.client.answers import Facts, Found

T = TypeVar("T")
_ACCEPT_SECONDS = 5
_PASSED_ON = {kind.value: kind for kind in (Frame.STDOUT, Frame.STDERR, Frame.NOTICE)}
# How a supervisor of release 0.1.0, which sends no FACTS, announces a fallback.
_FIRST_RELEASE_FALLBACKS = {
    b"This ran UNSANDBOXED on the bare host, ": Isolation.NONE,
    b"This ran under bubblewrap, ": Isolation.BUBBLEWRAP,
}


class Exchange(Generic[T]):
    """Iterate for output and notices; afterwards `result` is set. Leaving early cancels the work.

    A plain `for` blocks. In a coroutine, use `async with exchange.over(transport)`, and `async for` within it.
    """

    method = "POST"
    result: T

    def __init__(
        self,
        path: str,
        request: Mapping[str, Any],
        stdin: Iterable[bytes] | None = None,
        *,
        home: Home | None = None,
        whole: Iterable[str] = (),
        when_asked: bool = False,
    ) -> None:
        """`whole` names the streams that only the caller's or the operator's own cap may cut.

        With `when_asked`, stdin is held back until there is output.
        """
        self.path, self._payload, self._home = path, wire.encode(request), home
        self._stdin, self._when_asked = stdin, when_asked
        self._handle = os.urandom(8).hex()
        self._query = f"handle={self._handle}&{wire.FACTS_QUERY}=1&{wire.WHOLE_QUERY}={'+'.join(whole)}"
        self._connection: Connection | None = None
        self._input_error: Exception | None = None
        self._accepted = self._cancelled = self._ended = False
        self._all_sent = stdin is None
        self.facts: Facts = {}
        """The keys of the result that are known so far. They hold if contact is lost."""
        self.admitted_at: float | None = None
        """When any wait for approval or in the queue ended, by `time.monotonic`."""

    def over(self, transport: Transport) -> Self:
        """Choose the supervisor, and how `async with` and `async for` wait."""
        self._transport, self._home = transport, transport.home
        return self

    def __iter__(self) -> Generator[tuple[Frame, bytes], None, None]:
        self.over(Transport(self._home))
        try:
            while frame := finish(self.next()):
                yield frame
        finally:
            finish(self.__aexit__(None))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> tuple[Frame, bytes]:
        if frame := await self.next():
            return frame
        raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # A coroutine that is being discarded can wait for nothing.
        if self._connection and not self._ended and kind is not GeneratorExit:
            await self._transport.wind_up(self._abandon(self._connection))
        elif self._connection:
            _close(self._connection)

    async def next(self) -> tuple[Frame, bytes] | None:
        """The next output or notice, or None when the result has come."""
        try:
            connection = self._connection or await self._open()
            while not self._ended:
                if frame := self._take(connection, *await connection.until(connection.frame)):
                    return frame
                if self._ended and self._all_sent and self._transport.home.remote:
                    with contextlib.suppress(ConnectionError):
                        await connection.until(connection.last_chunk)
                        connection.release()
            return None
        except (ConnectionError, errors.StockadeError) as error:
            self._ended = True
            if self._input_error and isinstance(error, ConnectionError | errors.Unavailable):
                raise self._input_error from None
            if isinstance(error, ConnectionError):
                raise lost_contact(self._transport.home) from error
            raise

    async def cancel(self, transport: Transport) -> bool:
        """End the work, from any thread: now, or as soon as the supervisor has it. True if it was told now."""
        self._cancelled = True
        return self._accepted and await self._tell_to_cancel(transport)

    def resize(self, rows: int, columns: int) -> None:
        from stockade.client import routes

        finish(_told(routes.resize_command(self._handle, rows, columns), Transport(self._home)))

    async def _tell_to_cancel(self, transport: Transport) -> bool:
        from stockade.client import routes

        return await _told(routes.cancel_command(self._handle), transport)

    async def _open(self) -> Connection:
        connection = self._connection = await connect(self.method, f"{self.path}?{self._query}", self._transport)
        if self._cancelled:
            raise errors.Unavailable("The caller cancelled the command before it was sent.")
        connection.send(wire.pack(Frame.REQUEST, self._payload), more=self._stdin is not None)
        await connection.drain()
        # The head of the answer shows that the supervisor knows the handle.
        await connection.until(connection.accept)
        self._accepted = True
        if self._cancelled:
            await self.cancel(self._transport)
        if wire.FACTS_HEADER not in connection.headers and not self._when_asked:
            self._admit(connection)
        return connection

    def _take(self, connection: Connection, number: int, payload: bytes) -> tuple[Frame, bytes] | None:
        """Return a frame that is the caller's, and act on any other. One of an unknown kind is skipped."""
        if kind := _PASSED_ON.get(number):
            if self._when_asked and kind is Frame.STDOUT:
                self._admit(connection)
            if wire.FACTS_HEADER not in connection.headers and kind is Frame.NOTICE:
                for opening in filter(payload.startswith, _FIRST_RELEASE_FALLBACKS):
                    self.facts = {"isolation": _FIRST_RELEASE_FALLBACKS[opening]}
            return kind, payload
        if number == Frame.ERROR:
            raise errors.from_wire(json.loads(payload))
        if number == Frame.RESULT:
            self.result, self._ended = json.loads(payload), True
        elif number == Frame.FACTS:
            self.facts = json.loads(payload)
            self._admit(connection)
        return None

    def _admit(self, connection: Connection) -> None:
        if self.admitted_at is not None:
            return
        self.admitted_at = time.monotonic()
        if self._stdin is not None:
            transport = self._transport if isinstance(self._stdin, Local) else Transport(self._home)
            # With a descriptor of its own, since it may outlive the exchange.
            transport.spawn(self._send_input(Connection(connection.sock.dup(), transport), self._stdin))

    async def _send_input(self, connection: Connection, stdin: Iterable[bytes]) -> None:
        with contextlib.closing(connection), contextlib.suppress(OSError):
            pieces = filter(None, stdin)
            while (data := await self._piece(connection, pieces)) is not None and not self._cancelled:
                await connection.send_chunk(data)
                if not data:
                    self._all_sent = True
                    return

    async def _piece(self, connection: Connection, pieces: Iterator[bytes]) -> bytes | None:
        """Empty at the end, and None if the input has failed."""
        try:
            if isinstance(self._stdin, Local) and self._stdin.on_disk:
                return await connection.transport.offload("read", lambda: next(pieces, b""))
            return next(pieces, b"")
        except Exception as error:
            # Breaking the connection makes the supervisor end the command: half of its input is not all.
            self._input_error = error
            connection.hang_up()
            return None

    async def _abandon(self, connection: Connection) -> None:
        """Cancel when nobody will read on, and the request may still be on its way."""
        transport, self._cancelled = self._transport, True
        try:
            if not (await self._tell_to_cancel(transport) or self._accepted):
                await transport.ready(connection.sock, timeout=_ACCEPT_SECONDS)
                await self._tell_to_cancel(transport)
            # A task ends only after its command has. Ctrl-C does not wait, and may have come in the middle of a read.
            if not (transport.blocks or connection.unsent):
                with contextlib.suppress(ConnectionError, errors.StockadeError):
                    if not self._accepted:
                        await connection.until(connection.accept)
                    while (await connection.until(connection.frame))[0] not in (Frame.RESULT, Frame.ERROR):
                        pass
        finally:
            _close(connection)


async def _told(call: "Call[Found]", transport: Transport) -> bool:
    try:
        return (await call.over(transport, start=False))["found"]
    except errors.StockadeError:
        return False


def _close(connection: Connection) -> None:
    # This also wakes whatever is still sending stdin.
    connection.hang_up()
    connection.close()
