"""Calls to the API server, for objects of the core group in one namespace."""

import asyncio
import contextlib
import json
import random
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any

import aiohttp

from stockade.errors import EngineUnavailable, Unavailable
from stockade_supervisor.backends.kubernetes.api import refusals
from stockade_supervisor.backends.kubernetes.api.credentials import Credentials, Login
from stockade_supervisor.backends.kubernetes.api.streams import PROTOCOL, ExecStream

Json = dict[str, Any]
Query = dict[str, str] | list[tuple[str, str]]

CALL_SECONDS = 20.0
PAGE = 200
_CONNECT_SECONDS = 5.0
_PATIENCE_SECONDS = 30.0
"""With a server that asks to be called again."""
_LOGIN_SECONDS = 300.0
_HEARTBEAT_SECONDS = 60.0


class Api:
    """Each call raises EngineUnavailable for silence, and for a refusal what `refusals` makes of it."""

    def __init__(self, credentials: Credentials, namespace: str) -> None:
        self.namespace, self.server = namespace, credentials.server
        self.answers = False
        """Whether it did when it was last asked."""
        self._credentials = credentials
        self._login: tuple[Login, float] | None = None
        self._logging_in = asyncio.Lock()
        # Each pod has a connection of its own.
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), trust_env=True)

    async def aclose(self) -> None:
        await self._session.close()

    async def call(self, method: str, path: str, query: Query | None = None, **content: Any) -> Json:
        async with self.open(method, path, query, **content) as reply:
            answer: Json = await reply.json(content_type=None)
            return answer

    async def get(self, path: str) -> Json | None:
        """None if there is no such object."""
        return await self._unless_absent("GET", path)

    async def delete(self, path: str, uid: str | None = None, *, at_once: bool = False) -> bool:
        """Whether it was there. With a `uid`, a later object of the same name is left alone."""
        options: Json = {"preconditions": {"uid": uid}} if uid else {}
        options |= {"gracePeriodSeconds": 0} if at_once else {}
        return await self._unless_absent("DELETE", path, json=options) is not None

    async def listing(self, resource: str, query: dict[str, str]) -> tuple[list[Json], str]:
        """All pages, and the version from which to watch. Raises Rejected with 410 if paging took too long."""
        items: list[Json] = []
        query = query | {"limit": str(PAGE)}
        while True:
            page = await self.call("GET", resource, query)
            items += page["items"] or ()
            if not (token := page["metadata"].get("continue")):
                return items, page["metadata"].get("resourceVersion", "")
            query["continue"] = token

    @contextlib.asynccontextmanager
    async def open(
        self, method: str, path: str, query: Query | None = None, *, lasting: bool = False, **content: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A `lasting` reply may take any time once it has begun."""
        give_up, renewed = time.monotonic() + _PATIENCE_SECONDS, False
        headers = content.pop("headers", {})
        while True:
            login = await self._logged_in()
            async with self._reached(), asyncio.timeout(CALL_SECONDS) as timer:
                options: dict[str, Any] = self._options(login) | {"headers": login.headers | headers, "params": query}
                limits = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS)
                async with self._session.request(method, self._url(path), timeout=limits, **options, **content) as got:
                    self.answers = got.status < 502
                    if got.ok:
                        if lasting:
                            timer.reschedule(None)
                        yield got
                        return
                    message, pause = _message(await got.read()), got.headers.get("Retry-After", "")
            if got.status == 401 and not renewed:
                self._login, renewed = None, True
            elif refusals.is_passing(got.status, message) and time.monotonic() < give_up:
                # Those that were turned away together must not come back together.
                await asyncio.sleep((min(int(pause), 5) if pause.isdigit() else 0.2) + random.random() / 2)
            else:
                raise refusals.explained(got.status, message, self.namespace)

    async def exec(self, pod: str, container: str, argv: Sequence[str], *, tty: bool = False) -> ExecStream:
        """The arguments end up in the cluster's audit log, so they must hold nothing of a user's."""
        streams = ("stdin", "stdout", "tty" if tty else "stderr")
        query = [("container", container), *((name, "true") for name in streams), *(("command", a) for a in argv)]
        path, give_up = f"pods/{pod}/exec", time.monotonic() + _PATIENCE_SECONDS
        while True:
            login = await self._logged_in()
            async with self._reached(), asyncio.timeout(CALL_SECONDS):
                try:
                    return ExecStream(
                        await self._session.ws_connect(
                            self._url(path),
                            params=query,
                            protocols=(PROTOCOL,),
                            heartbeat=_HEARTBEAT_SECONDS,
                            max_msg_size=0,
                            **self._options(login),
                        )
                    )
                except aiohttp.WSServerHandshakeError as error:
                    status = error.status
            # aiohttp drops the text of a refused upgrade. Without the upgrade the server says why, and runs nothing.
            try:
                await self.call("GET", path, query)
            except refusals.Rejected as refusal:
                if status not in (401, 429) or time.monotonic() > give_up:
                    why = f"status {status}" if "Upgrade request required" in refusal.detail else refusal.detail
                    raise Unavailable(f"The cluster cannot reach the pod {pod} ({why}). Check its node.") from None
            await asyncio.sleep(0.5)

    def _url(self, path: str) -> str:
        return self.server + (path if path.startswith("/") else f"/api/v1/namespaces/{self.namespace}/{path}")

    def _options(self, login: Login) -> dict[str, Any]:
        return {"ssl": login.tls, "headers": login.headers}

    async def _unless_absent(self, method: str, path: str, **content: Any) -> Json | None:
        try:
            return await self.call(method, path, **content)
        except refusals.Rejected as error:
            if error.status not in (404, 409):
                raise
        return None

    async def _logged_in(self) -> Login:
        async with self._logging_in:
            if self._login is None or time.monotonic() > self._login[1]:
                self._login = await self._credentials.login(), time.monotonic() + _LOGIN_SECONDS
            return self._login[0]

    @contextlib.asynccontextmanager
    async def _reached(self) -> AsyncIterator[None]:
        try:
            yield
        except aiohttp.ClientSSLError as error:
            self.answers = False
            raise Unavailable(
                f"The certificate of {self.server} is not trusted ({refusals.one_line(error)}). "
                "Correct the kubeconfig's certificate-authority."
            ) from error
        except (aiohttp.ClientError, TimeoutError, json.JSONDecodeError) as error:
            self.answers = False
            raise EngineUnavailable(
                f"No answer from the cluster's API server at {self.server}. Check it with `kubectl get pods`."
            ) from error


def _message(body: bytes) -> str:
    with contextlib.suppress(ValueError, LookupError, TypeError):
        return str(json.loads(body)["message"])
    return body.decode(errors="replace")
