"""Describes the routes as an OpenAPI document."""

import inspect
import json
import re
from collections.abc import Sequence
from typing import Any

from aiohttp import web
from pydantic import TypeAdapter

from stockade import errors, schema
from stockade.spec.model import Model
from stockade_supervisor.api.routing import EVERYONE, Route, route
from stockade_supervisor.grants import Role

Schema = dict[str, Any]

_INTRODUCTION = """\
The supervisor serves this on its unix socket, without a token, and on its TLS listener, with one.
`x-roles` lists the roles whose tokens may call a route. Without any, it is for the socket alone.

A route that streams answers with frames: one byte for the kind, four for the length (big-endian), and the payload.
The kinds are 1 (stdout), 2 (stderr), 3 (a notice), 4 (the result, as JSON: `x-result`) and 5 (an error, as JSON).
The last frame is a 4 or a 5. Skip any other kind. To give stdin, send the request's JSON in a frame of kind 0, and
then stdin as it is, all as `application/octet-stream`.
"""
_BYTES = {"schema": {"type": "string", "format": "binary"}}
_FAILURES = {
    "400": "The request is wrong. The message names the key.",
    "401": "The token is missing, unknown, revoked or expired.",
    "403": "The token, or the operator's settings, do not allow this.",
    "404": "There is no such thing, or it is another's.",
    "409": "A name is taken, or the sandbox is in the wrong state.",
    "429": "The host or the token has no room now. On the socket this is 503.",
    "503": "Docker, or a part of Stockade, is not working.",
}
_HANDLE = {
    "name": "handle",
    "in": "query",
    "description": "A name of the caller's choice, by which it can cancel this.",
    "schema": {"type": "string"},
}
_NAME = {"type": "string", "pattern": "^[a-z0-9][a-z0-9_-]{0,39}$"}
_PARTS = {"name": _NAME, "token": _NAME, "port": {"type": "integer", "minimum": 1, "maximum": 65535}}
_PART = re.compile(r"\{(\w+)(?::([^}]*))?\}")


class DescriptionRoutes:
    """`routes` is filled once all are known, this one among them."""

    def __init__(self) -> None:
        self.routes: list[Route] = []
        self._text = ""

    @route("GET /v1/openapi.json", EVERYONE, dict[str, Any])
    async def describe(self, request: web.Request) -> object:
        """Give this document."""
        self._text = self._text or text(self.routes)
        return web.json_response(text=self._text)


def text(routes: Sequence[Route]) -> str:
    kinds = {"type": "string", "examples": list(errors.KINDS)}
    error = _object(error=_object(kind=kinds, message={"type": "string"}))
    schemas: Schema = {"Error": error}
    paths: dict[str, Schema] = {}
    for each in sorted(routes, key=lambda each: (each.path, each.method)):
        paths.setdefault(_PART.sub(r"{\1}", each.path), {})[each.method.lower()] = _operation(each, schemas)
    failures = {
        code: {"description": meaning, "content": {"application/json": {"schema": {"$ref": "#/$defs/Error"}}}}
        for code, meaning in _FAILURES.items()
    }
    whole = {
        "openapi": "3.1.0",
        "info": {"title": "Stockade", "version": "1", "description": _INTRODUCTION},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": failures,
            "schemas": dict(sorted(schemas.items())),
        },
    }
    return json.dumps(whole, indent=1).replace("#/$defs/", "#/components/schemas/") + "\n"


def _operation(each: Route, schemas: Schema) -> Schema:
    group = each.handler.__qualname__.partition(".")[0].removesuffix("Routes").lower()
    operation: Schema = {
        "operationId": f"{group}_{each.handler.__name__}",
        "tags": [group],
        "summary": inspect.getdoc(each.handler),
        "x-roles": [role.value for role in Role if role in each.roles],
        "parameters": _parameters(each, schemas),
    }
    if each.body or each.streams:
        content = {"application/json": {"schema": _asked(each.body, schemas) if each.body else {"type": "object"}}}
        content |= {"application/octet-stream": _BYTES} if each.streams else {}
        operation["requestBody"] = {"required": True, "content": content}
    failures = {code: {"$ref": f"#/components/responses/{code}"} for code in _FAILURES}
    return operation | {"responses": _success(each, schemas) | failures}


def _parameters(each: Route, schemas: Schema) -> list[Schema]:
    found: list[Schema] = []
    for name, choices in _PART.findall(each.path):
        kind = {"enum": choices.split("|")} if choices else _PARTS.get(name, {"type": "string", "minLength": 1})
        found.append({"name": name, "in": "path", "required": True, "schema": kind})
    for name, kind in (_asked(each.query, schemas)["properties"] if each.query else {}).items():
        forms = [form for form in kind.get("anyOf", [kind]) if form != {"type": "null"}]
        found.append({"name": name, "in": "query", "schema": forms[0]})
    return found + [_HANDLE] * each.streams


def _success(each: Route, schemas: Schema) -> Schema:
    if each.answer is None:
        return {"101": {"description": "A WebSocket."}}
    answer = _shared(TypeAdapter(each.answer).json_schema(), schemas)
    if each.streams:
        return {"200": {"description": "Frames.", "content": {"application/octet-stream": _BYTES}, "x-result": answer}}
    return {"200": {"description": "Done.", "content": {"application/json": {"schema": answer}}}}


def _asked(model: type[Model], schemas: Schema) -> Schema:
    """As people write it, with durations like 5m."""
    described = _shared(schema.json_schema(model), schemas)
    return {key: value for key, value in described.items() if key not in ("$schema", "title")} | {"type": "object"}


def _shared(described: Schema, schemas: Schema) -> Schema:
    for name, definition in described.pop("$defs", {}).items():
        if schemas.setdefault(name, definition) != definition:
            raise TypeError(f"Two types of the API are named {name}.")
    return described


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "required": list(properties), "properties": properties}
