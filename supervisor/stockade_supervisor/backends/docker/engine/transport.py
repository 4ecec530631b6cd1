"""HTTP to the Docker engine: version negotiation, time limits and error translation."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

import aiohttp

from stockade.errors import EngineUnavailable, Unavailable
from stockade.host.engine_address import socket_path
from stockade_supervisor.backends.docker.engine import unsupported
from stockade_supervisor.backends.docker.engine.stream import Stream

CALL_SECONDS = 60.0
LOOK_SECONDS = 30.0
PING_SECONDS = 10.0
_OLDEST_API = (1, 41)
_NEWEST_API = (1, 47)


class EngineRefused(Unavailable):
    """Docker answered with an error."""

    def __init__(self, status: int, body: bytes) -> None:
        try:
            self.detail = str(json.loads(body)["message"])
        except (ValueError, LookupError, TypeError):
            self.detail = body.decode(errors="replace")
        self.status = status
        super().__init__(f"Docker refused: {' '.join(self.detail.split())}")


class Transport:
    """The connections to one engine."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.version: Mapping[str, Any] = {}
        """What the engine said of itself when the API's version was agreed."""
        self._session: aiohttp.ClientSession | None = None
        self._prefix: str | None = None

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: Mapping[str, str] | None = None,
        tolerate: tuple[int, ...] = (),
        seconds: float | None = CALL_SECONDS,
    ) -> Any:
        """Return the JSON answer ({} for an empty one), or None when the status is one to tolerate."""
        try:
            async with self.open(method, path, query=query, seconds=seconds, json=body) as response:
                return json.loads(await response.read() or b"{}")
        except EngineRefused as error:
            if error.status in tolerate:
                return None
            raise

    @contextlib.asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None,
        seconds: float | None,
        **content: Any,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        with self._translated():
            url = f"http://docker{await self._negotiated()}{path}"
            limit = aiohttp.ClientTimeout(total=seconds)
            async with self._http().request(method, url, params=query, timeout=limit, **content) as response:
                if response.status >= 400:
                    raise EngineRefused(response.status, await response.read())
                yield response

    async def upgrade(self, path: str, body: Any = None, *, tty: bool = False) -> Stream:
        """Take over a connection for a process's stdio. aiohttp cannot half-close one, so this is by hand."""
        payload = json.dumps(body).encode() if body else b""
        with self._translated():
            head = (
                f"POST {await self._negotiated()}{path} HTTP/1.1\r\nHost: docker\r\nConnection: Upgrade\r\n"
                f"Upgrade: tcp\r\nContent-Type: application/json\r\nContent-Length: {len(payload)}\r\n\r\n"
            )
            stream = await Stream.connect(socket_path(self.url), tty=tty)
            try:
                async with asyncio.timeout(CALL_SECONDS):
                    status, rest = await stream.handshake(head.encode() + payload)
                if status not in (101, 200):
                    raise EngineRefused(status, rest)
            except BaseException:
                stream.close()
                raise
            return stream

    async def knock(self) -> None:
        """An engine that is shutting down takes no new connection, but goes on answering on the old ones."""
        with self._translated():
            async with asyncio.timeout(PING_SECONDS):
                (await Stream.connect(socket_path(self.url), tty=False)).close()

    def _http(self) -> aiohttp.ClientSession:
        if self._session is None:
            connector = aiohttp.UnixConnector(socket_path(self.url), limit=0)
            self._session = aiohttp.ClientSession(connector=connector)
        return self._session

    async def _negotiated(self) -> str:
        if self._prefix is None:
            limit = aiohttp.ClientTimeout(total=PING_SECONDS)
            async with self._http().get("http://docker/version", timeout=limit) as response:
                response.raise_for_status()
                about = await response.json()
            unsupported.check_version(about)
            self.version = about
            self._prefix = f"/v{choose_version(about['ApiVersion'], about.get('MinAPIVersion', '1.12'))}"
        return self._prefix

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        except (aiohttp.ClientError, OSError) as error:
            # The engine that comes back may be another version.
            self._prefix = None
            cause = getattr(error, "os_error", error)
            raise EngineUnavailable(_silence(self.url, cause, time.monotonic() - began)) from error


def _silence(url: str, cause: Exception, waited: float) -> str:
    if isinstance(cause, TimeoutError):
        return (
            f"Docker at {url} is slow: it takes connections, but gave no answer in {waited:.0f} s. "
            "Look at the host's load and at the engine's log, then try again."
        )
    remedy = "Is it running?"
    if isinstance(cause, PermissionError):
        remedy = "Permission was denied: join the `docker` group, then `stockade supervisor stop`."
    return f"No answer from Docker at {url}. {remedy}"


def choose_version(newest: str, oldest: str) -> str:
    """The engine's API version that is nearest to the newest one whose answers Stockade knows."""
    high, low = (tuple(map(int, version.split("."))) for version in (newest, oldest))
    if high < _OLDEST_API:
        raise EngineUnavailable(f"This Docker engine (API {newest}) is too old. Install 20.10 or later.")
    return ".".join(map(str, max(low, min(high, _NEWEST_API))))
