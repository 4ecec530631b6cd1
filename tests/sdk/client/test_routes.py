"""Each route of the supervisor has one function in the client, and its answer has the type that the function states."""

import inspect
import re
import types
import typing
from pathlib import Path

import pytest
from typing_extensions import is_typeddict

import stockade
from stockade.client import answers, routes
from stockade.options import Duration
from tests.compatibility.surface import surface

ROOT = Path(__file__).parents[3]
FUNCTIONS = [
    function
    for name, function in inspect.getmembers(routes, inspect.isfunction)
    if function.__module__ == routes.__name__ and not name.startswith("_")
]


def route_of(function):
    required = [each for each in inspect.signature(function).parameters.values() if each.default is each.empty]
    request = function(**{each.name: {} if each.name == "query" else "ANY" for each in required})
    return f"{request.method} {request.path.partition('?')[0]}"


def test_each_route_has_exactly_one_function():
    # aiohttp adds a HEAD to every GET.
    served = [line.removeprefix("route ") for line in surface() if re.match("route (?!HEAD)", line)]
    assert sorted(map(route_of, FUNCTIONS)) == sorted(re.sub(r"\{\w+\}", "ANY", route) for route in served)


def test_no_other_client_code_names_a_route():
    sources = [path for top in ("sdk", "cli", "infra", "demo", "examples") for path in (ROOT / top).rglob("*.py")]
    # Other APIs have a /v1 too, after a host or a folder.
    naming = [path for path in sources if re.search(r"(?<!\w)/v1\b", path.read_text())]
    assert naming == [ROOT / "sdk/stockade/client/routes.py"]


@pytest.mark.parametrize(("name", "part"), [("a/b?c", "a%2Fb%3Fc"), ("", "%20")])
def test_a_name_cannot_select_another_route(name, part):
    assert routes.get_sandbox(name).path == f"/v1/sandboxes/{part}"


def fits(value, kind):
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if is_typeddict(kind):
        known = typing.get_type_hints(kind).items()
        return kind.__required_keys__ <= value.keys() and all(fits(value[k], each) for k, each in known if k in value)
    if origin in (typing.Union, types.UnionType):
        return types.NoneType in inner if value is None else fits(value, inner[0])
    if origin in (list, dict):
        return type(value) is origin and all(fits(v, inner[-1]) for v in (value.values() if origin is dict else value))
    if origin is typing.Literal:
        return value in inner
    return kind is typing.Any or isinstance(value, float | int if kind is float else kind)


def answer(function, *arguments, **keywords):
    request = function(*arguments, **keywords)
    sent = request.send() if hasattr(request, "send") else (list(request), request.result)[1]
    (kind,) = typing.get_args(
        typing.get_type_hints(function, {**vars(routes), "answers": answers, "Duration": Duration})["return"]
    )
    assert fits(sent, kind), (function.__name__, sent)
    return sent


@pytest.mark.docker
@pytest.mark.socket_only
def test_the_answers_have_their_types(site):
    with stockade.Sandbox.create(grace=0) as box:
        for function in (routes.get_sandbox, routes.get_claim, routes.verify_sandbox):
            answer(function, box.name)
        for argv in (["true"], ["mkfs.ext4", "/dev/no-such-disk"], ["git", "push"]):
            answer(routes.check, {"argv": argv})
            answer(routes.execute, box.name, {"argv": argv})
        answer(routes.approve, answer(routes.list_approvals)[0]["id"])
        assert answer(routes.transfer, box.name, "read", {"path": "absent"})["errno"]
        answer(routes.extend_sandbox, box.name, 60, None)
        answer(routes.images, None, prepare=False)
        answer(routes.secret_digest, {})
        answer(routes.events, {})
        for function in (routes.status, routes.top, routes.pools, routes.list_sandboxes, routes.list_backup_volumes):
            answer(function)
        answer(routes.stop_sandbox, box.name)
        assert answer(routes.history, box.name)["ending"]
    answer(routes.history, box.name)
