"""HTTP/1.1 towards the agent or an upstream. Messages are parsed and written anew, never copied."""

import asyncio
import functools
import re

import h11

from stockade_egress.contract import Reason, Target, parse_target
from stockade_egress.contract.hosts import AddressLiteral
from stockade_egress.limits import Limits
from stockade_egress.net.link import CHUNK, Stream
from stockade_egress.refusals import Refusal

Headers = list[tuple[bytes, bytes]]
FRAMING = frozenset({b"content-length", b"transfer-encoding"})
_HOP_BY_HOP = frozenset(
    b"connection keep-alive te trailer upgrade proxy-authenticate proxy-authorization proxy-connection".split()
)
_URL = re.compile(r"http://([^/?#]*)([^#]*)", re.IGNORECASE)
# A client asks for the same few tunnels in the same words, and parsing is the largest part of opening one.
_REMEMBERED = 32
_LONGEST_REMEMBERED = 512


class _Peer:
    """A stream, and the state of the HTTP that is spoken on it."""

    def __init__(self, stream: Stream, http: h11.Connection) -> None:
        self.stream = stream
        self.http = http

    async def send(self, event: h11.Event) -> None:
        await self.stream.send(self.http.send(event) or b"")

    async def _next_event(self, size: int) -> h11.Event:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.stream.receive(size))
        if not isinstance(event, h11.Event) or isinstance(event, h11.ConnectionClosed):
            raise ConnectionError("the peer has no more to say")
        return event


class Upstream(_Peer):
    """The server that the gate asks. A reply that is cut short or malformed raises Refusal."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream, h11.Connection(h11.CLIENT, max_incomplete_event_size=64 * 1024))

    async def next_event(self, size: int = CHUNK) -> h11.Event:
        try:
            return await self._next_event(size)
        except (h11.RemoteProtocolError, OSError):
            # The parser's message quotes the reply, which may hold the key.
            raise Refusal(Reason.BAD_RESPONSE, "The upstream closed early, or did not speak HTTP.") from None


class Agent(_Peer):
    """The client that the gate serves. A head that is malformed, too large or too slow raises Refusal."""

    def __init__(self, stream: Stream, limits: Limits) -> None:
        super().__init__(stream, h11.Connection(h11.SERVER, max_incomplete_event_size=limits.head_size))
        self._limits = limits
        self._read_whole = False

    async def next_request(self, patience: float) -> h11.Request | None:
        """None when the agent closes, or begins no request within `patience`."""
        size = len(self.http.trailing_data[0])
        loop = asyncio.get_running_loop()
        try:
            async with asyncio.timeout(self._limits.head_time if size else patience) as timer:
                while (event := self.http.next_event()) is h11.NEED_DATA:
                    if size >= self._limits.head_size:
                        message = f"A request's head may have at most {self._limits.head_size} bytes."
                        raise Refusal(Reason.HEAD_TOO_LARGE, message)
                    data = await self.stream.receive(self._limits.head_size - size)
                    brief = not size and len(data) <= _LONGEST_REMEMBERED and data.startswith(b"CONNECT ")
                    if brief and (request := _lone_connect(data)):
                        self._read_whole = True
                        return request
                    if not size and patience != self._limits.head_time:
                        timer.reschedule(loop.time() + self._limits.head_time)
                    size += len(data)
                    self.http.receive_data(data)
        except TimeoutError:
            if not size:
                return None
            message = f"A request's head must arrive within {self._limits.head_time:g} seconds."
            raise Refusal(Reason.HEAD_TIMEOUT, message) from None
        except h11.RemoteProtocolError:
            raise Refusal(Reason.BAD_REQUEST, "That is not a well-formed HTTP/1.1 request.") from None
        return _unambiguous(event) if isinstance(event, h11.Request) else None

    async def next_piece(self) -> bytes | None:
        """The next piece of the body, or None at its end. Trailers are dropped."""
        if self._read_whole:
            return None
        try:
            event = await self._next_event(min(CHUNK, self._limits.head_size))
        except h11.RemoteProtocolError:
            raise Refusal(Reason.BAD_REQUEST, "The request's body is cut off or badly chunked.") from None
        return event.data if isinstance(event, h11.Data) else None


@functools.lru_cache(_REMEMBERED)
def _lone_connect(data: bytes) -> h11.Request | None:
    """The request, if `data` is one whole CONNECT and no more. No other request follows one on its connection."""
    http = h11.Connection(h11.SERVER)
    http.receive_data(data)
    event = http.next_event()
    # One with a path may be passed along a credential route, for which the connection's own parser must have seen it.
    if isinstance(event, h11.Request) and b"/" not in event.target and not http.trailing_data[0]:
        return _unambiguous(event)
    return None


def _unambiguous(request: h11.Request) -> h11.Request:
    """Two parsers that disagree on where a body ends let a second request hide in it."""
    framing = {name.lower() for name, _ in request.headers.raw_items()} & FRAMING
    if not request.http_version.startswith(b"1."):
        raise Refusal(Reason.BAD_REQUEST, "The gate speaks HTTP/1.0 and HTTP/1.1.")
    if b"transfer-encoding" in framing and (len(framing) > 1 or request.http_version == b"1.0"):
        raise Refusal(Reason.BAD_REQUEST, "Transfer-Encoding needs HTTP/1.1 and no Content-Length.")
    if request.method == b"CONNECT" and framing and (b"content-length", b"0") not in request.headers:
        raise Refusal(Reason.BAD_REQUEST, "CONNECT takes no body.")
    return request


@functools.lru_cache(_REMEMBERED)
def read_authority(text: str, default_port: int) -> Target:
    try:
        return parse_target(text, default_port)
    except AddressLiteral:
        message = "The gate connects to names on the allow-list, never to IP addresses."
        raise Refusal(Reason.IP_LITERAL, message, text[:64]) from None
    except ValueError:
        raise Refusal(Reason.BAD_REQUEST, "The request names no valid HOST or HOST:PORT.") from None


def split_url(url: str) -> tuple[str, str]:
    """The authority of an http:// URL, and its path with the query."""
    if match := _URL.fullmatch(url):
        return match[1], match[2] if match[2].startswith("/") else f"/{match[2]}"
    message = "This is a proxy. Send CONNECT HOST:PORT for https, or a request for a whole http:// URL."
    raise Refusal(Reason.BAD_REQUEST, message)


def end_to_end(message: h11.Request | h11.Response | h11.InformationalResponse) -> Headers:
    """The headers to pass on. WebSocket is the only upgrade: after h2c, requests would pass unjudged."""
    named = {
        word.strip() for name, value in message.headers if name == b"connection" for word in value.lower().split(b",")
    }
    dropped = (_HOP_BY_HOP | named | {b"host"}) - FRAMING
    headers = [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]
    if any(name == b"upgrade" and value.lower() == b"websocket" for name, value in message.headers):
        headers += [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
    return headers
