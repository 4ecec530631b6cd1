"""Serves the agent's requests on one connection: tunnels, plain HTTP and credential routes.

Each takes the same steps: judge the name, connect, record, and only then let bytes through.
"""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import h11

from stockade_egress.audit.ledger import Ledger
from stockade_egress.contract import CREDENTIAL_PORT, VERIFY_HEADER, Decision, Reason, Target
from stockade_egress.layout import GATE_NAME
from stockade_egress.limits import Limits
from stockade_egress.net.hello import ACCESS_DENIED_ALERT, HelloReader, no_server_name
from stockade_egress.net.link import Stream, linger
from stockade_egress.net.tunnel import Pipes, join
from stockade_egress.proxy.connector import Connector
from stockade_egress.proxy.exchange import exchange
from stockade_egress.proxy.masking import Mask
from stockade_egress.proxy.messages import Agent, Upstream, end_to_end, read_authority, split_url
from stockade_egress.proxy.redirects import Redirects
from stockade_egress.proxy.rules import Grant, Rules
from stockade_egress.proxy.session import Session
from stockade_egress.refusals import Refusal

TLS_PORT = 443
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_ROUTE = re.compile(r"/([^/?#]*)([^#]*)")
# Servers commonly drop a kept connection after five seconds, and a request sent just then is lost.
_REUSE_WITHIN = 4.0


@dataclass
class Services:
    """What all connections of a gate share."""

    rules: Callable[[], Rules]
    limits: Limits
    ledger: Ledger
    connector: Connector
    pipes: Pipes


class Conversation:
    """Judges each request anew, though the connection to the upstream may be kept between them."""

    def __init__(self, services: Services, session: Session) -> None:
        self._services = services
        self._session = session
        self._client = session.client
        self._agent = Agent(session.client, services.limits)
        self._far: Stream | None = None
        self._far_serves: tuple[Rules, Target, str] | None = None
        self._far_used_at = 0.0
        self._tunnelling = False
        self._routes_only = session.door.via == "route"

    async def serve(self, refusal: Refusal | None = None) -> None:
        """Given a refusal, only deliver it."""
        try:
            if refusal:
                raise refusal
            patience = self._services.limits.head_time
            while (request := await self._agent.next_request(patience)) and await self._answer(request):
                patience = self._services.limits.keep_alive
        except Refusal as refused:
            self._hang_up()
            self._session.settle(refused)
            await self._deliver(refused)
        finally:
            self._hang_up()

    async def _answer(self, request: h11.Request) -> bool:
        """Return whether the connection can take another request."""
        target = request.target.decode()
        # The agent never learns the revision, so it cannot pass its own attempts off as those of `verify`.
        mark = (VERIFY_HEADER.encode(), self._services.rules().config.revision.encode())
        self._session.is_drill = mark in request.headers
        if self._routes_only and target.startswith("/"):
            return await self._route(request, dict(request.headers).get(b"host", b"").decode("latin-1"), target)
        if not self._routes_only and request.method == b"CONNECT":
            if self._is_credential_port(target):
                await self._turn_to_routes()
                return True
            await self._tunnel(target)
            return False
        decision = self._session.begin("http")
        authority, path = split_url(target)
        if self._routes_only or self._is_credential_port(authority):
            return await self._route(request, authority, path)
        grant = self._judge(decision, read_authority(authority, 80))
        # Host comes from the judged URL, or it could pick another site at the same address.
        host = str(grant.target).removesuffix(":80")
        headers = [(b"Host", host.encode()), *end_to_end(request)]
        if grant.proxy:
            path, headers = f"http://{host}{path}", headers + self._services.rules().proxy_headers()
        outgoing = h11.Request(method=request.method, target=path, headers=headers)
        login = dict(headers).get(b"Proxy-Authorization", b"").removeprefix(b"Basic ")
        return await self._forward(decision, grant, outgoing, Mask(login))

    def _is_credential_port(self, authority: str) -> bool:
        """A client that ignores NO_PROXY asks the proxy for a route's URL."""
        host, _, port = authority.lower().rpartition(":")
        return port == str(CREDENTIAL_PORT) and host.removesuffix(".") in (GATE_NAME, self._session.door.address)

    async def _turn_to_routes(self) -> None:
        """Some clients tunnel plain HTTP too. What follows is judged as if it had come to the credential port."""
        early = self._agent.http.trailing_data[0]
        await self._client.send(_ESTABLISHED)
        self._session.count_from_here(len(early))
        self._agent, self._routes_only = Agent(self._client, self._services.limits), True
        if early:
            self._agent.http.receive_data(early)

    async def _route(self, request: h11.Request, authority: str, target: str) -> bool:
        decision = self._session.begin("route")
        rules = self._services.rules()
        match = _ROUTE.fullmatch(target)
        if not match or not (route := rules.routes.get(match[1])):
            raise Refusal(Reason.UNKNOWN_ROUTE, "No credential route has that name. Use the URL in its url_env.")
        grant = rules.grant_route(route)
        decision.host, decision.port, decision.rule = *grant.target, grant.rule
        outgoing = route.rewrite(request, match[2])
        redirects = Redirects(route, outgoing.target.decode(), authority)
        return await self._forward(decision, grant, outgoing, Mask(route.secret), redirects)

    def _judge(self, decision: Decision, target: Target) -> Grant:
        decision.host, decision.port = target
        grant = self._services.rules().grant(target)
        decision.rule = grant.rule
        return grant

    async def _connect(self, grant: Grant, *, plain_http: bool = False) -> Stream:
        self._hang_up()
        self._services.ledger.require_room()
        self._session.grant = grant
        rules = self._services.rules()
        self._far = await self._services.connector.connect(rules, grant, plain_http=plain_http)
        if self._services.rules() is not rules and not self._services.rules().upholds(grant):
            raise Refusal(Reason.NOT_ALLOWED, f"{grant.target} has just ceased to be allowed.")
        return self._far

    async def _tunnel(self, authority: str) -> None:
        decision = self._session.begin("connect")
        grant = self._judge(decision, read_authority(authority, TLS_PORT))
        far = await self._connect(grant)
        early = self._agent.http.trailing_data[0]
        if grant.target.port != TLS_PORT:
            self._services.ledger.admit(decision)
        self._tunnelling = True
        await self._client.send(_ESTABLISHED)
        self._session.count_from_here(len(early))
        if grant.target.port == TLS_PORT:
            early = await self._read_hello(grant.target.host, early)
            if not early:
                return
            self._services.ledger.admit(decision)
        await far.send(early)
        del early
        await join(self._client, far, self._services.pipes)

    async def _read_hello(self, host: str, data: bytes) -> bytes:
        """One address often serves many sites, and the name in the hello picks among them."""
        reader = HelloReader(self._services.limits.head_size)
        with suppress(TimeoutError):
            async with asyncio.timeout(self._services.limits.head_time):
                while (name := reader.feed(data)) is None:
                    data = await self._client.receive()
                    if not data:
                        if reader.seen:
                            raise no_server_name()
                        return b""
            if name.lower().removesuffix(".") != host:
                shown = re.sub(r"[^!-~]", "?", name[:253])
                raise Refusal(Reason.SNI_MISMATCH, "The TLS hello names another host.", shown)
            return bytes(reader.seen)
        raise no_server_name()

    async def _forward(
        self, decision: Decision, grant: Grant, request: h11.Request, mask: Mask, redirects: Redirects | None = None
    ) -> bool:
        serves = (self._services.rules(), grant.target, grant.rule)
        far = self._far
        fresh = time.monotonic() - self._far_used_at < _REUSE_WITHIN
        if not (far and self._far_serves == serves and fresh and far.is_quiet()):
            far = await self._connect(grant, plain_http=grant.route is None)
        self._services.ledger.admit(decision)
        upstream, http = Upstream(far), self._agent.http
        await exchange(self._agent, upstream, request, mask, redirects, proxied=bool(grant.proxy and not grant.route))
        if http.our_state is h11.SWITCHED_PROTOCOL:
            await self._client.send(upstream.http.trailing_data[0])
            await far.send(http.trailing_data[0])
            await join(self._client, far, self._services.pipes)
            return False
        unread = len(http.trailing_data[0])
        self._session.settle(unread=unread)
        # Bytes after the reply's end would be taken for the next reply.
        clean = _both_done(upstream.http) and not upstream.http.trailing_data[0]
        self._far_serves, self._far_used_at = serves if clean else None, time.monotonic()
        if not _both_done(http):
            await linger(self._client)
            return False
        http.start_next_cycle()
        self._session.count_from_here(unread)
        return True

    async def _deliver(self, refusal: Refusal) -> None:
        if self._tunnelling:
            await self._client.send(ACCESS_DENIED_ALERT)
        elif self._agent.http.our_state in (h11.IDLE, h11.SEND_RESPONSE, h11.MUST_CLOSE):
            await self._client.send(refusal.reply())
        await linger(self._client)

    def _hang_up(self) -> None:
        if self._far:
            self._far.close()
            self._far = None


def _both_done(http: h11.Connection) -> bool:
    return http.our_state is h11.DONE and http.their_state is h11.DONE
