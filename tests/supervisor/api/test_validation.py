"""Whatever a request holds, its sender gets a 4xx that says what to change, and the log gets no traceback."""

import contextlib
import json
import math
from types import SimpleNamespace
from urllib.parse import quote

import pytest

from stockade.client import connection, wire
from tests.support.routes import served_routes
from tests.support.site import Site

IMAGE = {"id": "sha256:1", "reference": "a", "env": ["A=b"], "contents": {"owner": "0:0", "home": "/", "sizes": {}}}
SPEC = {"ttl": 60, "limits": {"cpus": 1}, "command": ["sleep"], "env": {"A": "b"}}
ADMISSION = {"spec": SPEC, "passed": {"A": "b"}, "secrets": {"B": "c"}}
COMMAND = {"argv": ["true"], "env": {"A": "b"}, "timeout": 5, "stdin": False, "context": {"a": "b"}}
TRANSFER = {"path": "a", "name": "b", "user": "agent", "offset": 0, "length": 1, "size": 1, "mode": 0o600}
LEASE = {"owner": "me", "gate_id": "a1", "agent_id": "b2", "gate_image": IMAGE, "agent_image": IMAGE, **ADMISSION}
BODIES = {
    "POST /v1/sandboxes": {"name": "box", "wait": 0, **ADMISSION},
    "POST /v1/sandboxes/{name}/extend": {"by": 5, "reason": "why"},
    "POST /v1/sandboxes/{name}/start": {"values": {"A": "b"}},
    "POST /v1/images": {"reference": "a", "prepare": False},
    "POST /v1/preflight": {"name": "box", "owner": "me", "spec": SPEC},
    "POST /v1/secret-digest": {"secrets": {"A": "b"}},
    "PUT /v1/claims/{name}": {"owner": "me"},
    "DELETE /v1/claims/{name}": {"owner": "me"},
    "POST /v1/volumes": {"name": "box", "disk": 1 << 24, "spec": SPEC, "image": IMAGE},
    "DELETE /v1/volumes/{name}": {"image": "a"},
    "PUT /v1/leases/{name}": LEASE,
    "DELETE /v1/leases/{name}": {"owner": "me"},
    "POST /v1/check": COMMAND,
    "POST /v1/sandboxes/{name}/sessions": {"kind": "shell", "name": "a", "env": {"A": "b"}, "cwd": "/", "user": "a"},
    "POST /v1/sandboxes/{name}/snapshots": {"snapshot": "a"},
    "POST /v1/sandboxes/{name}/forks": {"count": 2, "ttl": 5},
    "POST /v1/sandboxes/{name}/applied": {"upload": "a", "files": 1},
    "DELETE /v1/images": {"reference": "a"},
    "POST /v1/tokens": {"name": "a", "role": "agent", "ttl": 5, "replace": True, "ceilings": {"memory": 1 << 30}},
}
FRAMED = {
    "POST /v1/backups/volumes": {"name": "a"},
    "POST /v1/runs": {**COMMAND, "memory": 1 << 28, "cpus": 1, "allow": ["a.test"], "fallback": "none"},
    "POST /v1/sandboxes/{name}/exec": {**COMMAND, "cwd": "/", "size": [24, 80]},
    "POST /v1/sandboxes/{name}/logs": {"follow": False, "gate": False, "tail": 5},
    "POST /v1/sandboxes/{name}/files/{action}": TRANSFER,
    "POST /v1/sandboxes/{name}/processes": {**COMMAND, "cwd": "/"},
    "POST /v1/sandboxes/{name}/processes/{id}/output": {"mode": "wait", "timeout": 5, "stdout": 0},
    "POST /v1/sandboxes/{name}/processes/{id}/input": {"close": False},
    "POST /v1/sandboxes/{name}/sessions/{id}/run": {"text": "true", "timeout": 5},
    "POST /v1/sandboxes/{name}/changes": {"max_bytes": 5, "ignored": False},
    "POST /v1/uploads": {},
    "POST /v1/builds": {"dockerfile": "FROM a", "path": "D", "title": "D", "context": "", "args": {"A": "b"}},
}
EXAMPLES = BODIES | FRAMED
DEEP = json.loads("[" * 300 + "]" * 300)
NEVER = ["a\0b", "a\ud800", DEEP, [{"a": {}}], {"\ud800": {}}, {"\0": {}}]
NO_NUMBER = [math.nan, math.inf, -math.inf, 10**400, 1e300, -7, "nan", "many"]
ROUTES = served_routes()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Without an engine, so that a request that is let through makes nothing. Its log is checked at the end."""
    folder = tmp_path_factory.mktemp("home")
    with Site(folder, DOCKER_HOST=f"unix://{folder}/no-engine.sock") as made:
        yield made.home


def send(home, route, payload=b"", *, name="box", query="", headers=""):
    method, path = route.format(name=name, handle=name, id=name, token=name, port=80, action="read").split()
    with contextlib.closing(connection.begin(method, path + query, home=home)) as link:
        link._head += headers
        with contextlib.suppress(BrokenPipeError):
            link.send(payload)
        status, error = link.status(), {"kind": None, "message": ""}
        if link.headers.get("content-type", "").startswith("application/json") and status >= 400:
            error = json.loads(link.body())["error"]
        elif route in FRAMED and status == 200:
            kind, size = wire.HEAD.unpack(link.read(wire.HEAD.size))
            if kind == wire.Frame.ERROR:
                error = json.loads(link.read(size))
                status = 400 if error["kind"] == "InvalidInput" else status
        return SimpleNamespace(status=status, **error)


def ask(home, route, data, **options):
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    return send(home, route, wire.pack(wire.Frame.REQUEST, data) if route in FRAMED else data, **options)


def spoilt(good):
    """Copies with one part wrong, at any depth."""
    yield from NEVER
    if isinstance(good, dict):
        yield from ({**good, key: bad} for key in good for bad in spoilt(good[key]))
    elif isinstance(good, list):
        yield from ([bad, *good[1:]] for bad in spoilt(good[0]))
    if not isinstance(good, str):
        yield from NO_NUMBER if isinstance(good, int) else NO_NUMBER[:-2]


@pytest.mark.parametrize("route", EXAMPLES)
def test_a_wrong_value_is_refused_by_its_key(home, route):
    good = EXAMPLES[route]
    assert ask(home, route, good).kind != "InvalidInput"
    for key in good:
        for bad in spoilt(good[key]):
            answer = ask(home, route, {**good, key: bad})
            assert answer.status == 400 and key in answer.message, (key, ascii(bad)[:200], answer)
            assert len(answer.message) < 2000


@pytest.mark.parametrize("route", EXAMPLES)
def test_what_is_no_json_object_is_refused(home, route):
    for data in (b"{", b"a=b", b"\xff\xfe\x00", b"[]", b'[["a", 1]]', b"7", b'"a"', b"[" * 99_999, b"1" * 9999):
        answer = ask(home, route, data)
        assert answer.status == 400 and "JSON object" in answer.message, (data[:20], answer)
    assert send(home, route, b"not gzip", headers="Content-Encoding: gzip\r\n").status == 400


def test_a_request_that_is_too_large_or_wrongly_framed_is_refused(home):
    for route, payload, cause in [
        ("POST /v1/check", bytes(wire.MAX_REQUEST_BYTES + 1), "larger than 16m"),
        ("POST /v1/runs", wire.HEAD.pack(0, 1 << 31), "large"),
        ("POST /v1/runs", wire.HEAD.pack(0, 9), "cut off"),
    ]:
        answer = send(home, route, payload)
        assert answer.status == 400 and cause in answer.message


@pytest.mark.parametrize("route", [route for route in ROUTES if "{" in route and not route.startswith("HEAD")])
def test_any_name_in_a_path_is_answered(home, route):
    for name in ("%00", "%ff", "%ed%a0%80", "a%0Ab", "..%2F..", "x" * 5000, "x" * 9000):
        answer = ask(home, route, EXAMPLES.get(route, {"rows": 1, "columns": 1}), name=name)
        assert answer.status in (400, 404) or (answer.status == 200 and ("{handle}" in route or "uploads" in route)), (
            name[:20],
            answer,
        )


def test_the_query_of_events(home):
    wrong = {key: ["nan", "inf", "-inf", "1e999", "", "many", "\0"] for key in ("limit", "after", "since", "wait")}
    for key in ("limit", "after"):
        wrong[key] += [str(1 << 63), "-5", "1.5", "9" * 5000]
    for key, values in (wrong | {"sandbox": ["\0"], "type": ["\0"]}).items():
        for value in values:
            answer = send(home, "GET /v1/events", query=f"?{key}={quote(value)}")
            assert answer.status == 400 and answer.message.startswith(f"{key}: "), (key, value[:20], answer)
    largest = (1 << 63) - 1
    for query in ("limit=0", f"limit={largest}", "limit=5.0", "after=-1", "since=-1e300", "type=%ff", "newer=1"):
        assert send(home, "GET /v1/events", query=f"?{query}").status == 200, query


def test_routes_without_an_example_read_no_body(home):
    """A new route that does read one needs its example above."""
    assert set(EXAMPLES) <= set(ROUTES)
    for route in set(ROUTES) - set(EXAMPLES) - {"POST /v1/stop", "POST /v1/commands/{handle}/resize"}:
        if not route.startswith("HEAD"):
            assert send(home, route, b"{", query="?a=nan").status == send(home, route).status, route
