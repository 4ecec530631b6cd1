"""Turns a request's query or body into a model. Whatever does not fit is the caller's mistake."""

import asyncio
import json
from typing import Annotated, TypeVar

from aiohttp import web
from aiohttp.http import HttpProcessingError
from pydantic import BeforeValidator, ConfigDict, Field

from stockade.client import wire
from stockade.errors import InvalidInput
from stockade.spec.fields import text
from stockade.spec.model import Model
from stockade.spec.sandbox import check_name
from stockade.spec.units import format_size

M = TypeVar("M", bound=Model)
LARGEST = (1 << 63) - 1
"""What SQLite and Docker can hold."""
_CUT_OFF = (asyncio.IncompleteReadError, ConnectionError, HttpProcessingError, web.RequestPayloadError)
_TOO_LARGE = f"The request is larger than {format_size(wire.MAX_REQUEST_BYTES)}. Send large data by stdin or in a file."


class Asked(Model):
    """The base of a route's own model. Unknown keys are passed over, since a newer client may send more."""

    model_config = ConfigDict(extra="ignore")


def _string(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("Expected text.")
    return text(value)


String = Annotated[str, BeforeValidator(_string)]
Name = Annotated[str, BeforeValidator(check_name)]
Whole = Annotated[int, Field(ge=0, le=LARGEST)]
Strings = Annotated[dict[String, String], Field(default_factory=dict)]


def read_query(request: web.Request, model: type[M]) -> M:
    return model.parse(dict(request.query))


async def read_body(request: web.Request, model: type[M]) -> M:
    """No body is an empty object."""
    return model.parse(json_object(await whole_body(request)))


async def whole_body(request: web.Request) -> bytes:
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise InvalidInput(_TOO_LARGE) from None
    except _CUT_OFF:
        raise InvalidInput("The request was cut off, or is not encoded as its headers say. Send it again.") from None


def json_object(data: bytes) -> dict[str, object]:
    try:
        values = json.loads(data or b"null")
    except (ValueError, RecursionError):
        values = False
    if not isinstance(values, dict | None):
        raise InvalidInput('The request cannot be read as a JSON object. Send one, like {"key": "value"}.')
    return values or {}
