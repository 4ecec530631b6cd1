"""HTTP to a home's supervisor: dialling, a request and its answer, and calls with a JSON answer.

Every command imports this. `http.client`, with its TLS and mail parsers, would be a fifth of a `stockade run`.
"""

import contextlib
import json
import socket
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast
from urllib.parse import quote

from stockade import errors
from stockade.client import wire
from stockade.client.transport import QUIET_SEND, Transport, finish
from stockade.host import access, installation
from stockade.host.engine_address import engine_url, is_named
from stockade.host.home import Home

if TYPE_CHECKING:
    from stockade.client.tls import TlsSocket

T = TypeVar("T")
RESTART = "Run `stockade supervisor stop`. The next command starts a new one, and sandboxes run on."
_REDIAL_SECONDS = 0.01
_LAST_CHUNK = b"\r\n0\r\n\r\n"
_compared: dict[str | None, object] = {}
_warns_of_age = True


class NotRunning(errors.Unavailable):
    """No supervisor serves this home, and the caller asked not to start one."""


class Connection:
    """One request and its answer. If the connection ends part-way, a read raises ConnectionError.

    On a socket that does not block, a read raises BlockingIOError, and takes up its work when it is called again.
    `until` does that.
    """

    def __init__(self, sock: "socket.socket | TlsSocket", transport: Transport, head: str = "") -> None:
        """`head` is the request's first lines, each with its line end."""
        self.sock, self.transport, self._head = sock, transport, head
        self.headers: dict[str, str] = {}
        self.unsent = memoryview(b"")
        self.is_released = False
        self._reader = sock.makefile("rb")
        self._lines: list[str] = []
        self._parts: list[bytes] = []
        self._gathered = self._chunk_left = 0
        self._line_so_far = self._frame_head = b""

    async def until(self, step: Callable[[], T], *, to_write: bool = False) -> T:
        if not self.transport.blocks:
            # A peer that always has more must not keep the event loop to itself.
            await self.transport.sleep(0)
        while True:
            try:
                return step()
            except BlockingIOError:
                pass
            await self.transport.ready(self.sock, to_write=to_write)

    def send(self, body: bytes, *, more: bool = False) -> None:
        """`drain` sends what the socket does not take at once. With `more`, chunks follow, and an empty one ends."""
        framing = "Transfer-Encoding: chunked" if more else f"Content-Length: {len(body)}"
        head = f"{self._head}{framing}\r\n\r\n".encode()
        self.unsent = memoryview(head + (chunk(body) if more else body))
        with contextlib.suppress(BlockingIOError):
            self._flush()

    async def send_chunk(self, data: bytes) -> None:
        self.unsent = memoryview(chunk(data))
        await self.drain()

    async def drain(self) -> None:
        if self.unsent:
            await self.until(self._flush, to_write=True)

    def status(self) -> int:
        """Read the answer's head. Its headers then have lower-case names."""
        while not self._lines or self._lines[-1]:
            self._lines.append(self._line())
        fields = (line.partition(":") for line in self._lines[1:-1])
        self.headers = {name.lower(): value.strip() for name, _, value in fields}
        return int(self._lines[0].split()[1])

    def accept(self) -> None:
        """Read the answer's head, and raise if it is an error."""
        status = self.status()
        if not (remote := self.transport.home.remote):
            _warn_if_older(self.headers.get(installation.HEADER.lower()))
        if status < 400 and (not remote or installation.HEADER.lower() in self.headers):
            return
        if error := self._error():
            raise error
        if remote:
            raise errors.Unavailable(
                f"{remote.url} does not know this request ({status}). Check STOCKADE_URL, or upgrade its Stockade."
            )
        raise errors.Unavailable(
            f"The supervisor does not know this request ({status}). If Stockade was upgraded, "
            "run `stockade supervisor stop`; the next command starts the new one."
        )

    def _error(self) -> errors.StockadeError | None:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            return errors.from_wire(json.loads(self.body())["error"])
        return None

    def body(self) -> bytes:
        return self._gather(int(self.headers["content-length"]), self._some)

    def read(self, size: int) -> bytes:
        """The next bytes of a chunked answer."""
        return self._gather(size, self._some_of_a_chunk)

    def frame(self) -> tuple[int, bytes]:
        """The kind and the payload of a chunked answer's next frame."""
        self._frame_head = self._frame_head or self.read(wire.HEAD.size)
        kind, size = wire.HEAD.unpack(self._frame_head)
        payload, self._frame_head = self.read(size), b""
        return kind, payload

    def last_chunk(self) -> None:
        """Read what ends a chunked answer, after its last frame."""
        if self._gather(len(_LAST_CHUNK), self._some) != _LAST_CHUNK:
            raise ConnectionResetError

    def release(self) -> None:
        """For one whose request was sent whole, and whose answer was read whole. A remote one serves a later call."""
        if (named := self.transport.home.remote) and self.headers.get("connection") != "close":
            from stockade.client import remote

            remote.keep(named, cast("TlsSocket", self.sock))
            self.is_released = True

    def hang_up(self) -> None:
        """Unlike closing, this wakes whoever waits on the socket, and what has arrived can still be read."""
        if self.is_released:
            return
        with contextlib.suppress(OSError):
            self.sock.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._reader.close()
        if not self.is_released:
            self.sock.close()

    def _flush(self) -> None:
        while self.unsent:
            self.unsent = self.unsent[self.sock.send(self.unsent, QUIET_SEND) :]

    def _gather(self, size: int, some: Callable[[int], bytes]) -> bytes:
        while self._gathered < size:
            if len(part := some(size - self._gathered)) == size:
                return part
            self._parts.append(part)
            self._gathered += len(part)
        parts, self._parts, self._gathered = self._parts, [], 0
        return b"".join(parts)

    def _some_of_a_chunk(self, most: int) -> bytes:
        # Each chunk but the first comes after the line end of the one before.
        self._chunk_left = self._chunk_left or int(self._line() or self._line(), 16)
        if not self._chunk_left:
            raise ConnectionResetError
        data = self._some(min(most, self._chunk_left))
        self._chunk_left -= len(data)
        return data

    def _line(self) -> str:
        while not self._line_so_far.endswith(b"\r\n"):
            # An empty `readline` does not say whether more may come.
            self._line_so_far += self._reader.readline() or self._some(1)
        line, self._line_so_far = self._line_so_far, b""
        return line[:-2].decode("latin-1")

    def _some(self, most: int) -> bytes:
        if not (data := self._reader.read(most)):
            raise BlockingIOError if data is None else ConnectionResetError
        return data


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


class Call(Generic[T]):
    """A request whose answer is JSON of type T. Sending it returns that, or raises the error that it names."""

    def __init__(self, method: str, path: str, body: object = None) -> None:
        self.method, self.path = method, path
        self._payload = body if isinstance(body, bytes) else wire.encode(body)
        self.headers: dict[str, str] = {}
        """Those of the answer, once it has come."""

    def send(self, home: Home | None = None, *, start: bool = True) -> T:
        """Block for the answer. Without `start`, this raises NotRunning where it would start a supervisor."""
        return finish(self.over(Transport(home), start=start))

    async def over(
        self, transport: Transport, *, start: bool = True, undo: Callable[[T], Coroutine[Any, Any, None]] | None = None
    ) -> T:
        """Cancelling this hangs up, which the supervisor notices. If it has answered already, `undo` gets that."""
        connection = await connect(self.method, self.path, transport, start=start)
        try:
            connection.send(self._payload)
            await connection.drain()
            answer = await connection.until(lambda: self._answer(connection))
            connection.release()
            return answer
        except ConnectionError as error:
            raise lost_contact(transport.home) from error
        except BaseException as error:
            if undo and not isinstance(error, Exception | GeneratorExit):
                connection.hang_up()
                with contextlib.suppress(Exception):
                    await transport.wind_up(undo(self._answer(connection)))
            raise
        finally:
            connection.close()

    def _answer(self, connection: Connection) -> T:
        connection.accept()
        self.headers = connection.headers
        return cast(T, json.loads(connection.body()))


def call(method: str, path: str, body: Any = None, *, home: Home | None = None, start: bool = True) -> Any:
    """Any request, with an untyped answer. `routes` has the typed ones."""
    return Call[Any](method, path, json.dumps(body, default=str).encode()).send(home, start=start)


def begin(method: str, path: str, *, home: Home) -> Connection:
    """A blocking connection, for a caller that sends and reads by hand."""
    return finish(connect(method, path, Transport(home)))


async def connect(method: str, path: str, transport: Transport, *, start: bool = True) -> Connection:
    """Nothing is sent yet."""
    # A name from the user must not be able to end the request's line.
    target = quote(path, safe="/?&=%+:")
    if named := transport.home.remote:
        from stockade.client import remote

        lines = "".join(f"{name}: {value}\r\n" for name, value in remote.headers(named).items())
        link = remote.kept(named) or await transport.offload("dial", lambda: remote.dial(named))
        link.begin_request(blocking=transport.blocks)
        return Connection(link, transport, f"{method} {target} HTTP/1.1\r\n{lines}")
    access.require_linux()
    # A member of the socket's group need not know which engine the owner has chosen.
    engine = engine_url() if is_named() or not access.is_anothers(transport.home.path) else ""
    head = f"{method} {target} HTTP/1.1\r\nHost: stockade\r\n{wire.ENGINE_HEADER}: {quote(engine)}\r\n"
    head += "Connection: close\r\n"
    return Connection(await _dialled(transport) or await _started(transport, start), transport, head)


def dial(home: Home, *, blocking: bool = True) -> socket.socket | None:
    """None if no supervisor listens. Unless it is `blocking`, a full queue of callers raises BlockingIOError."""
    sock = socket.socket(socket.AF_UNIX)
    sock.setblocking(blocking)
    try:
        with home.socket_address() as address:
            sock.connect(address)
    except OSError as error:
        sock.close()
        if isinstance(error, FileNotFoundError | ConnectionRefusedError):
            return None
        if isinstance(error, BlockingIOError):
            raise
        raise errors.Unavailable(
            f"Cannot open {home.socket}: {error.strerror}. Set STOCKADE_HOME to a folder of yours, "
            "or ask its owner to set socket_group in config.yaml to a group that you are in."
        ) from error
    return sock


async def _dialled(transport: Transport) -> socket.socket | None:
    while True:
        with contextlib.suppress(BlockingIOError):
            return dial(transport.home, blocking=transport.blocks)
        # No event tells that a unix socket's queue has room again.
        await transport.sleep(_REDIAL_SECONDS)


async def _started(transport: Transport, start: bool) -> socket.socket:
    home = transport.home
    if access.is_anothers(home.path):
        raise NotRunning(
            f"No supervisor is running for {home.path}. Only {access.owner(home.path)} may start one: with "
            "`systemctl start stockade` or `stockade supervisor run`, which stay up when idle."
        )
    if not start:
        raise NotRunning(f"No supervisor is running for {home.path}. Any command starts one.")
    from stockade.client.launch import launched

    return await launched(transport, _dialled)


def lost_contact(home: Home) -> errors.Unavailable:
    """For a connection that breaks part-way. Nothing is ever sent again, so nothing is done twice."""
    if home.remote:
        return errors.Unavailable(
            f"Lost contact with the supervisor at {home.remote.url}. The request may have been carried out: "
            "`stockade events` shows whether it was."
        )
    return errors.Unavailable(f"Lost contact with the supervisor. Try again; {home.log} may say why.")


def forgo_age_warning() -> None:
    """For a command that reports an old supervisor itself, or stops it."""
    global _warns_of_age
    _warns_of_age = False


def _warn_if_older(header: str | None) -> None:
    # Of racing threads, one alone stores its mark.
    is_first = _compared.setdefault(header, mark := object()) is mark
    if is_first and _warns_of_age and (fact := installation.staleness(header)):
        import logging

        logging.getLogger("stockade").warning("%s %s", fact, RESTART)
