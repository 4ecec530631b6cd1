"""Lets a remote request through to its route: with a good token, a role that the route lists, and its own sandbox."""

import asyncio
import contextlib
import fcntl
import time
from collections.abc import Iterable

from aiohttp import web
from aiohttp.typedefs import Handler

from stockade.errors import NoCapacity, Refused, StockadeError, Unavailable
from stockade_supervisor.access.tokens import Tokens
from stockade_supervisor.actors import Actor
from stockade_supervisor.api.app import error_answer
from stockade_supervisor.api.requests import VISIT, is_gone, name_of
from stockade_supervisor.api.routing import Route
from stockade_supervisor.grants import Token
from stockade_supervisor.records.store import Records
from stockade_supervisor.remote.lobby import Guest, Lobby
from stockade_supervisor.remote.refusals import Refusals
from stockade_supervisor.remote.visits import Visits

_NO_ROUTE = "The supervisor does not know this request. See its OpenAPI file, or have its operator upgrade it."
_SIOCOUTQNSD = 0x894B
"""Asks the kernel how much it has yet to send."""


class Guard:
    """A route that is not among `routes` has no stated role, and is refused."""

    def __init__(
        self,
        routes: Iterable[Route],
        tokens: Tokens,
        visits: Visits,
        lobby: Lobby,
        refusals: Refusals,
        records: Records,
    ) -> None:
        self._routes: dict[object, Route] = {route.serve: route for route in routes}
        self._tokens, self._visits, self._lobby = tokens, visits, lobby
        self._refusals, self._records = refusals, records

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if isinstance(token := self._identified(request), web.Response):
            return token
        if not (guest := self._lobby.seat_of(request.protocol)):
            return web.Response(status=408)
        try:
            with self._visits.opened(token, lambda: guest.break_off()) as (visit, delay), self._lobby.away(guest):
                if delay > 0:
                    await asyncio.sleep(delay)
                if is_gone(request):
                    return web.Response(status=408)
                request[VISIT] = visit
                response = await self._answer(request, handler, visit.actor, token)
                await _deliver(request, response, guest)
                return response
        except NoCapacity as error:
            self._refusals.note("too_many", token.name, request.remote)
            return error_answer(request, error)

    def _identified(self, request: web.Request) -> Token | web.Response:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        token = self._tokens.find(secret.strip()) if scheme.lower() == "bearer" else None
        if token and token.expires_at > time.time():
            return token
        if token:
            cause, message = "expired_token", f"The token {token.name} has expired. Ask the operator for a new one."
        elif secret:
            cause, message = "wrong_token", "The token is not known here, or was revoked. Check STOCKADE_TOKEN."
        else:
            cause, message = (
                "no_token",
                "This needs a token: set STOCKADE_TOKEN, or send `Authorization: Bearer TOKEN`.",
            )
        self._refusals.note(cause, token.name if token else None, request.remote)
        response = error_answer(request, Refused(message))
        response.set_status(401)
        response.headers["WWW-Authenticate"] = "Bearer"
        response.force_close()
        return response

    async def _answer(self, request: web.Request, handler: Handler, actor: Actor, token: Token) -> web.StreamResponse:
        if unknown := request.match_info.http_exception:
            # Not NotFound, which a client would take for a sandbox that is gone.
            response = error_answer(request, Unavailable(_NO_ROUTE))
            response.set_status(unknown.status)
            response.headers.update({key: value for key, value in unknown.headers.items() if key == "Allow"})
            return response
        route = self._routes.get(request.match_info.handler)
        if not (route and token.role in route.roles):
            self._refusals.note("role", token.name, request.remote)
            return error_answer(request, _not_for(token, route))
        try:
            with contextlib.ExitStack() as held:
                if actor.confined_to and "name" in request.match_info and not route.checks_owner:
                    held.enter_context(self._records.pinned(name_of(request), actor.confined_to))
                return await handler(request)
        except StockadeError as error:
            return error_answer(request, error)


def _not_for(token: Token, route: Route | None) -> Refused:
    if route and route.roles:
        return Refused(
            f"The token {token.name} has the role {token.role}, and this needs {' or '.join(sorted(route.roles))}."
        )
    return Refused("No token may do this. Do it on the supervisor's host, without STOCKADE_URL.")


async def _deliver(request: web.Request, response: web.StreamResponse, guest: Guest) -> None:
    """A slow reader's answer must have left before its connection counts as idle, and is broken off."""
    with contextlib.suppress(OSError):
        await response.prepare(request)
        await response.write_eof()
        while not guest.is_closed and any(fcntl.ioctl(guest.sock, _SIOCOUTQNSD, bytes(4))):
            await asyncio.sleep(0.05)
