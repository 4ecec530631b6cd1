"""Credential routes: the upstream gets the key, and the agent never does."""

import json
import threading
from dataclasses import replace

import h11
import openai
import pytest

from stockade_egress.contract import CREDENTIAL_PORT, PLACEHOLDER, PROXY_PORT, Route
from stockade_egress.proxy.masking import Mask
from stockade_egress.proxy.routes import CredentialRoute
from stockade_egress.refusals import Refusal
from tests.support.gate import local, outcome, read_all, read_head
from tests.support.origin import Listener, Reply

KEY = "made-up/key+0123456789"
ROUTE = Route("llm", "https://api.test/v1", "Authorization: Bearer {secret}", "LLM_KEY")


@pytest.fixture
def routed(gate, tls_origin, authority):
    gate.ports[443] = tls_origin.port
    gate.configure({"LLM_KEY": KEY}, routes=(ROUTE,), private=(local("api.test", 443),), extra_ca=authority.pem)
    yield gate
    assert not any(KEY in path.read_text() for path in gate.spool.iterdir())


def call(gate, target="/llm/models", headers="", port=CREDENTIAL_PORT):
    return gate.ask(f"GET {target} HTTP/1.1\r\nHost: gate\r\n{headers}\r\n", port)


def test_the_openai_client_streams_through_a_route(routed, tls_origin):
    first_seen = threading.Event()

    def events():
        for word in ("Hel", "lo"):
            yield f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': word}}]})}\n\n".encode()
            first_seen.wait()
        yield b"data: [DONE]\n\n"

    tls_origin.respond = lambda _: Reply(events(), headers=[("Content-Type", "text/event-stream")])
    url, direct = f"http://{routed.inner}:{CREDENTIAL_PORT}/llm", openai.DefaultHttpxClient(trust_env=False)
    words = []
    with openai.OpenAI(base_url=url, api_key=PLACEHOLDER, http_client=direct, timeout=10) as client:
        for chunk in client.chat.completions.create(model="m", messages=[], stream=True):
            words.append(chunk.choices[0].delta.content)
            first_seen.set()
    (request,) = tls_origin.requests
    assert words == ["Hel", "lo"]
    assert (request.target, request.values("authorization")) == ("/v1/chat/completions", [f"Bearer {KEY}"])
    assert [(d.via, d.host, d.rule) for d in routed.settled()] == [("route", "api.test", "route:llm")]


def test_only_the_gates_copy_of_the_header_arrives(routed, tls_origin):
    routed.configure(routes=(replace(ROUTE, header="X-Api-Key: {secret}"),))
    sent = (
        f"x-api-key: mine\r\nX_API_KEY: mine\r\nAuthorization: Bearer {PLACEHOLDER}\r\n"
        "Connection: X-Api-Key\r\nX-HTTP-Method-Override: DELETE\r\nX-Original-URL: /admin\r\n"
        "X-Forwarded-Host: other.test\r\nAccept: a\r\n"
    )
    call(routed, f"/llm/m?key={PLACEHOLDER}&page=2", sent)
    (request,) = tls_origin.requests
    assert request.headers == [("host", "api.test"), ("accept", "a"), ("x-api-key", KEY)]
    assert request.target == "/v1/m?page=2"


def test_a_whole_url_cannot_choose_the_upstream(routed, tls_origin):
    call(routed, "http://other.test/llm/a")
    call(routed, f"http://{routed.inner}:{CREDENTIAL_PORT}/llm/b", port=PROXY_PORT)
    assert [(r.target, *r.values("host")) for r in tls_origin.requests] == [
        ("/v1/a", "api.test"),
        ("/v1/b", "api.test"),
    ]


def test_a_redirect_is_not_followed_and_an_echo_is_masked(routed, tls_origin):
    headers = [("Location", "https://api.test/v2?k=made-up%2Fkey%2B0123456789"), ("X-Seen", f"Bearer {KEY}")]
    tls_origin.respond = lambda _: Reply(f"bad key {KEY}, made".encode(), 307, headers)
    reply = call(routed)
    assert (outcome(reply), len(tls_origin.requests)) == ((307, None), 1)
    assert b"0123456789" not in reply
    assert reply.endswith(b"bad key " + b"*" * len(KEY) + b", made")


@pytest.mark.parametrize("cut", range(len(KEY) + 3))
def test_the_mask_holds_across_pieces(cut):
    mask, body = Mask(KEY.encode()), f"<{KEY}>".encode()
    assert mask.piece(body[:cut]) + mask.piece(body[cut:]) + mask.rest() == b"<" + b"*" * len(KEY) + b">"


def test_a_garbled_reply_is_not_quoted(routed, keep, authority):
    parrot = Listener(lambda sock: sock.sendall(read_head(sock)[-60:]), tls=authority.server_context("api.test"))
    routed.ports[443] = keep(parrot).port
    reply = call(routed)
    assert outcome(reply) == (502, "bad_response")
    assert KEY.encode() not in reply


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"extra_ca": None}, (502, "upstream_tls")),
        (
            {"routes": (replace(ROUTE, upstream="https://b.test"),), "private": (local("b.test", 443),)},
            (502, "upstream_tls"),
        ),
        ({"private": ()}, (403, "private_address")),
        ({"routes": ()}, (403, "unknown_route")),
        ({"routes": (replace(ROUTE, methods=("POST",)),)}, (403, "method_not_allowed")),
        ({"routes": (replace(ROUTE, paths=("/chat",)),)}, (403, "path_not_allowed")),
        ({"secrets": {}}, (503, "secret_unusable")),
        ({"secrets": {"LLM_KEY": f"{KEY}\r\nX: y"}}, (503, "secret_unusable")),
    ],
)
def test_the_key_goes_nowhere_else(routed, tls_origin, changes, expected):
    routed.configure(**changes)
    reply = call(routed)
    assert outcome(reply) == expected
    assert KEY.encode() not in reply
    assert (tls_origin.requests, routed.settled()[0].reason) == ([], expected[1])


def test_a_new_key_applies_on_a_kept_connection(routed, tls_origin):
    tls_origin.respond = lambda _: Reply(b"")
    with routed.open(CREDENTIAL_PORT) as sock:
        for number in range(3):
            if number == 2:
                routed.configure({"LLM_KEY": "the-next-key\n"})
            sock.sendall(b"GET /llm HTTP/1.1\r\nHost: gate\r\n\r\n")
            assert outcome(read_head(sock)) == (200, None)
    keys = [request.values("authorization") for request in tls_origin.requests]
    assert keys == [[f"Bearer {KEY}"]] * 2 + [["Bearer the-next-key"]]
    assert tls_origin.connections == 2


def test_a_websocket_survives_rotation_and_ends_with_its_route(routed, tls_origin):
    tls_origin.respond = lambda _: Reply(status=101, headers=[("Upgrade", "websocket")])
    with routed.open(CREDENTIAL_PORT) as sock:
        sock.sendall(b"GET /llm/live HTTP/1.1\r\nHost: g\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
        assert b"Upgrade: websocket" in read_head(sock)
        routed.configure({"LLM_KEY": "the-next-key"})
        sock.sendall(b"frame")
        assert sock.recv(9) == b"frame"
        routed.configure(routes=())
        assert read_all(sock) == b""
    assert routed.settled()[0].reason == "revoked"


def test_a_large_body_streams_both_ways_over_tls(routed, tls_origin):
    body = bytes(range(256)) * 8192
    tls_origin.respond = lambda request: Reply(request.body)
    head = f"POST /llm/files HTTP/1.1\r\nHost: g\r\nContent-Length: {len(body)}\r\n\r\n".encode()
    assert routed.ask(head + body, CREDENTIAL_PORT).endswith(b"\r\n\r\n" + body)


def rewritten(path, method="GET", **changes):
    request = h11.Request(method=method, target="/", headers=[("Host", "gate")])
    try:
        return CredentialRoute(replace(ROUTE, **changes), KEY).rewrite(request, path).target.decode()
    except Refusal as refusal:
        return refusal.reason


@pytest.mark.parametrize(
    "path",
    r"""
    /.. /../admin /a/../../admin /./a /%2e%2e/admin /.%2E/admin /..%2fadmin /a%2f..%2f..%2fadmin
    /%252e%252e/x /%25252e%25252e/x /%2525252525252e /..\admin /a\b /a%5cb /a%255cb /..;/admin
    /..;x=1/admin /..%20/admin /... /..%00/admin /..%09/admin /%c0%ae%c0%ae/admin
    /%ef%bc%8e%ef%bc%8e/admin /%e2%80%a5/admin /%u002e%u002e/admin /..%3f /..?x /a%0d%0aX:y //other.test/
    """.split(),  # noqa: SIM905
)
def test_no_spelling_leaves_the_base_path(path):
    assert rewritten(path) == "path_not_allowed"


@pytest.mark.parametrize(
    "path",
    ["", "/", "/a/b.json", "/.well-known/x", "/a..b", "/g%2Fp", "/caf%C3%A9", "/a?next=../b", "/m:run"],
)
def test_ordinary_paths_go_out_unchanged(path):
    assert rewritten(path) == f"/v1{path}"


@pytest.mark.parametrize(
    ("listed", "path", "passes"),
    [
        ("/chat", "/chat", True),
        ("/chat/", "/chat/completions?x", True),
        ("/v1/chat", "/chat", True),
        ("/models/*/info", "/models/m1/info", True),
        ("/models/*/info", "/models/m1%2Fdelete/info", False),
        ("/models/*/info", "/models/m1", False),
        ("/chat", "/chatter", False),
        ("/chat", "/files?/chat", False),
        ("/chat", "", False),
    ],
)
def test_paths_match_whole_segments(listed, path, passes):
    assert rewritten(path, paths=(listed,)) == (f"/v1{path}" if passes else "path_not_allowed")


@pytest.mark.parametrize("method", ["TRACE", "trace", "TRACK", "CONNECT"])
def test_methods_that_echo_the_request_never_pass(method):
    assert rewritten("/", method) == rewritten("/", method, methods=(method,)) == "method_not_allowed"
