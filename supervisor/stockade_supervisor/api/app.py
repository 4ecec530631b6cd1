"""Puts the routes together, and turns errors into answers."""

import time
from collections.abc import Iterable
from urllib.parse import unquote

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from stockade import errors
from stockade.client import wire
from stockade.host import installation
from stockade.host.home import Home
from stockade_supervisor.api.requests import SERVING, VISIT, Serving
from stockade_supervisor.api.routing import Route

log = structlog.get_logger()
_STATUS = {"InvalidInput": 400, "Refused": 403, "NotFound": 404, "Conflict": 409}
_FOR_ANY_ENGINE = ("/v1/status", "/v1/stop", "/v1/events", "/v1/check", "/v1/approvals")
# All that a copy of a home answers.
_READINGS = ("/v1/status", "/v1/events", "/v1/history/", "/v1/sandboxes", "/v1/approvals")
_HARMLESS = ("/v1/stop", "/v1/check")


def application(
    routes: Iterable[Route], *, serving: Serving, home: Home, engine: str | None, guards: Iterable[Middleware] = ()
) -> web.Application:
    """A client that names another backend than `engine` is refused. `guards` see each request first."""

    @web.middleware
    async def answer(request: web.Request, handler: Handler) -> web.StreamResponse:
        serving.requests += 1
        try:
            _check_ownership(request, serving.read_only)
            if engine:
                _check_engine(request, engine)
            return await handler(request)
        except web.HTTPException:
            raise
        except errors.StockadeError as error:
            return error_answer(request, error)
        except Exception:
            log.exception("request failed", path=request.path)
            failure = errors.Unavailable(f"Stockade failed. Please report this, with the end of {home.log}.")
            return error_answer(request, failure)
        finally:
            serving.requests -= 1
            serving.last_request = time.monotonic()

    app = web.Application(middlewares=[*guards, answer])
    app[SERVING] = serving
    app.add_routes(web.route(each.method, each.path, each.serve) for each in routes)
    app.on_response_prepare.append(_sign)
    return app


async def _sign(request: web.Request, response: web.StreamResponse) -> None:
    if VISIT in request or not request.secure:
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


def error_answer(request: web.Request, error: errors.StockadeError) -> web.Response:
    body = errors.to_wire(error)
    if request.secure and isinstance(error, errors.NoCapacity):
        return web.json_response({"error": body}, status=429, headers={"Retry-After": "1"})
    return web.json_response({"error": body}, status=_STATUS.get(body["kind"], 503))
