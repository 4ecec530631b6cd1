"""Puts the routes together, and turns errors into answers."""

import time
from collections.abc import Iterable
from urllib.parse import unquote

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from stockade import errors
from stockade.client import wire
from stockade.host import installation
from stockade.host.home import Home
from stockade_supervisor.api.requests import SERVING, Serving

log = structlog.get_logger()
_STATUS = {"InvalidInput": 400, "Refused": 403, "NotFound": 404, "Conflict": 409}
_FOR_ANY_ENGINE = ("/v1/status", "/v1/stop", "/v1/events", "/v1/check", "/v1/approvals")
# All that a copy of a home answers.
_READINGS = ("/v1/status", "/v1/events", "/v1/history/", "/v1/sandboxes", "/v1/approvals")
_HARMLESS = ("/v1/stop", "/v1/check")


def application(routes: Iterable[web.RouteDef], *, serving: Serving, home: Home, engine: str) -> web.Application:
    """`engine` is the address of the backend. A client that names another is refused."""

    @web.middleware
    async def answer(request: web.Request, handler: Handler) -> web.StreamResponse:
        serving.requests += 1
        try:
            _check_ownership(request, serving.read_only)
            _check_engine(request, engine)
            return await handler(request)
        except web.HTTPException:
            raise
        except errors.StockadeError as error:
            return _error(error)
        except Exception:
            log.exception("request failed", path=request.path)
            return _error(errors.Unavailable(f"Stockade failed. Please report this, with the end of {home.log}."))
        finally:
            serving.requests -= 1
            serving.last_request = time.monotonic()

    app = web.Application(middlewares=[answer], client_max_size=wire.MAX_REQUEST_BYTES)
    app[SERVING] = serving
    app.add_routes(routes)
    app.on_response_prepare.append(_sign)
    return app


async def _sign(_: web.Request, response: web.StreamResponse) -> None:
    response.headers[installation.HEADER] = installation.this().header()


def _check_ownership(request: web.Request, reason: str | None) -> None:
    if reason:
        allowed = request.path.startswith(_READINGS) if request.method == "GET" else request.path in _HARMLESS
        if not allowed:
            raise errors.Refused(reason)


def _check_engine(request: web.Request, served: str) -> None:
    named = unquote(request.headers.get(wire.ENGINE_HEADER, ""))
    if named and named != served and not request.path.startswith(_FOR_ANY_ENGINE):
        raise errors.Conflict(
            f"This home serves the engine at {served}, not {named}. Use another STOCKADE_HOME; or, if it "
            "has no sandboxes, run `stockade supervisor stop` and try again."
        )


def _error(error: errors.StockadeError) -> web.Response:
    body = errors.to_wire(error)
    return web.json_response({"error": body}, status=_STATUS.get(body["kind"], 503))
