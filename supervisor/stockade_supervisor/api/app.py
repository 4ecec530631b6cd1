"""Puts the routes together, and turns errors into answers."""

import time
from urllib.parse import unquote

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from stockade import errors
from stockade.client import wire
from stockade.host import installation
from stockade_supervisor.api import backups, builds, checks, commands, deployment, files, reports, sandboxes
from stockade_supervisor.api.requests import PARTS, SERVING, Serving, services_of
from stockade_supervisor.daemon.wiring import Parts

log = structlog.get_logger()
_STATUS = {"InvalidInput": 400, "Refused": 403, "NotFound": 404, "Conflict": 409}
_FOR_ANY_ENGINE = ("/v1/status", "/v1/stop", "/v1/events", "/v1/check", "/v1/approvals")
# All that a copy of a home answers.
_READINGS = ("/v1/status", "/v1/events", "/v1/history/", "/v1/sandboxes", "/v1/approvals")
_HARMLESS = ("/v1/stop", "/v1/check")


def application(parts: Parts, serving: Serving) -> web.Application:
    app = web.Application(middlewares=[_answer], client_max_size=wire.MAX_REQUEST_BYTES)
    app[PARTS], app[SERVING] = parts, serving
    for module in (backups, builds, checks, commands, deployment, files, reports, sandboxes):
        app.add_routes(module.routes)
    app.on_response_prepare.append(_sign)
    return app


async def _sign(_: web.Request, response: web.StreamResponse) -> None:
    response.headers[installation.HEADER] = installation.this().header()


@web.middleware
async def _answer(request: web.Request, handler: Handler) -> web.StreamResponse:
    serving = request.app[SERVING]
    serving.requests += 1
    try:
        _check_ownership(request)
        _check_engine(request)
        return await handler(request)
    except web.HTTPException:
        raise
    except errors.StockadeError as error:
        return _error(error)
    except Exception:
        log.exception("request failed", path=request.path)
        where = services_of(request).home.log
        return _error(errors.Unavailable(f"Stockade failed. Please report this, with the end of {where}."))
    finally:
        serving.requests -= 1
        serving.last_request = time.monotonic()


def _check_ownership(request: web.Request) -> None:
    if reason := services_of(request).read_only:
        allowed = request.path.startswith(_READINGS) if request.method == "GET" else request.path in _HARMLESS
        if not allowed:
            raise errors.Refused(reason)


def _check_engine(request: web.Request) -> None:
    named, served = unquote(request.headers.get(wire.ENGINE_HEADER, "")), services_of(request).engine.url
    if named and named != served and not request.path.startswith(_FOR_ANY_ENGINE):
        raise errors.Conflict(
            f"This home serves the Docker engine at {served}, not {named}. Use another STOCKADE_HOME; or, if it "
            "has no sandboxes, run `stockade supervisor stop` and try again."
        )


def _error(error: errors.StockadeError) -> web.Response:
    body = errors.to_wire(error)
    return web.json_response({"error": body}, status=_STATUS.get(body["kind"], 503))
