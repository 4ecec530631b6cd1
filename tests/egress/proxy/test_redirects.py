"""An upstream's redirects: those inside the base path stay on the route, and no other gets a key."""

import random
from dataclasses import replace
from urllib.parse import unquote, urljoin, urlsplit

import httpx
import pytest

from stockade_egress.contract import CREDENTIAL_PORT, PROXY_PORT, Route
from stockade_egress.proxy.redirects import Redirects
from stockade_egress.proxy.routes import CredentialRoute
from stockade_egress.refusals import Refusal
from tests.support.gate import local, outcome, read_all
from tests.support.origin import Reply

KEYS = {"LLM_KEY": "made-up-key-one", "OTHER_KEY": "made-up-key-two"}
ROUTE = Route("llm", "https://api.test/v1", "X-Key: {secret}", "LLM_KEY")
OTHER = Route("other", "https://api.test/private", "X-Key: {secret}", "OTHER_KEY")
GATE = f"gate.stockade.internal:{CREDENTIAL_PORT}"


def translate(location, upstream=ROUTE.upstream, asked="/v1/a/b?old", gate=GATE, status=302):
    route = CredentialRoute(replace(ROUTE, upstream=upstream), "made-up")
    return Redirects(route, asked, gate).translate(status, location.encode()).decode()


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("/v1/next", "/llm/next"),
        ("/v1", "/llm"),
        ("/v1/", "/llm/"),
        ("/v1?page=2", "/llm?page=2"),
        ("/v1/x?to=/../y&a=%2F+b#part", "/llm/x?to=/../y&a=%2F+b#part"),
        ("next", "/llm/a/next"),
        ("../next/", "/llm/next/"),
        ("../../v1/next", "/llm/next"),
        ("?page=2", "/llm/a/b?page=2"),
        ("#part", "/llm/a/b?old#part"),
        ("//api.test/v1/next", "/llm/next"),
        ("/v2/%2E%2e/v1/x/%2e", "/llm/x/"),
        ("/%76%31/a%2Fb%7e;v=1", "/llm/a%2Fb%7e;v=1"),
        ("/v1/caf\u00e9 menu", "/llm/caf%C3%A9%20menu"),
        ("/v1/..\\other", "/llm/..%5Cother"),
        ("https://api.test/v1/next?a#b", f"http://{GATE}/llm/next?a#b"),
        ("HTTPS://API.Test.:443/v1/next", f"http://{GATE}/llm/next"),
        ("https://me@api.test:/v1/x/../y//z", f"http://{GATE}/llm/y//z"),
        (f"http://{GATE}/llm/back", f"http://{GATE}/llm/back"),
    ],
)
def test_inside_the_base_path_it_stays_on_the_route(location, expected):
    assert translate(location) == expected


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ("/other/x", "https://api.test/other/x"),
        ("/llm/x", "https://api.test/llm/x"),
        ("/", "https://api.test/"),
        ("/v10/x", "https://api.test/v10/x"),
        ("/V1/x", "https://api.test/V1/x"),
        ("/v1%2Fx", "https://api.test/v1%2Fx"),
        ("../../../other/x?a#b", "https://api.test/other/x?a#b"),
        ("/v1/%2e%2e/other", "https://api.test/v1/%2e%2e/other"),
        ("/\\files.test/v1", "https://api.test/%5Cfiles.test/v1"),
        ("//files.test/v1/x", "https://files.test/v1/x"),
        ("https://api.test/v1/../other", None),
        ("https://api.test:8443/v1/x", None),
        ("https://api.test:0/v1/x", None),
        ("http://api.test/v1/x", None),
        ("https://api.test.files.test/v1/x", None),
        ("https://api.test@files.test/v1/x", None),
        ("https://[2001:db8::1]/v1/x", None),
        ("https://files.test/a//./b?sig=a%2Fb+c&", None),
        ("app:signed-in", None),
    ],
)
def test_any_other_leaves_the_gate_as_a_whole_url(location, expected):
    assert translate(location) == (expected or location)


@pytest.mark.parametrize(
    ("upstream", "location", "expected"),
    [
        ("https://api.test", "/", "/llm/"),
        ("https://api.test", "/other/x", "/llm/other/x"),
        ("https://api.test/", "https://api.test?a", f"http://{GATE}/llm?a"),
        ("https://api.test:8443/v1/", "//api.test:8443/v1/x", "/llm/x"),
        ("https://api.test:8443/v1", "https://api.test/v1/x", "https://api.test/v1/x"),
        ("https://api.test:8443/v1", "/v2", "https://api.test:8443/v2"),
        ("https://api.test/p/a%2Fb", "/p/a%2fb/x", "/llm/x"),
        ("https://api.test/p/a%2Fb", "/p/a/b/x", "https://api.test/p/a/b/x"),
    ],
)
def test_other_bases(upstream, location, expected):
    assert translate(location, upstream) == expected


@pytest.mark.parametrize("gate", ["", "a/b", "caf\u00e9"])
def test_without_a_usable_host_header_it_is_a_path(gate):
    assert translate("https://api.test/v1/x", gate=gate) == "/llm/x"


@pytest.mark.parametrize(
    "location",
    [f"http://{GATE}/other", f"http://{GATE}/llm/../other", "http:/other", "http:other", "//[", "//api.test:x/v1"],
)
def test_one_that_is_malformed_or_names_another_route_is_refused(location):
    with pytest.raises(Refusal, match="redirects to"):
        translate(location)
    assert translate(location, status=201) == location


def test_no_mixture_lands_on_another_route():
    pieces = ["/", "/", "/", "..", ".", "%2e", "\\", "\t", " ", "v1", "/v1/", "other", "?", "#", ";", "//", "http:"]
    pieces += ["https://api.test", f"http://{GATE}", "llm"]
    chance, on_gate = random.Random(1), 0
    for _ in range(5000):
        location = "".join(chance.choices(pieces, k=chance.randint(1, 7)))
        try:
            given = translate(location)
        except Refusal:
            continue
        # As the most lenient of clients reads it.
        url = urlsplit(urljoin(f"http://{GATE}/llm/a/b", given.replace("\\", "/").replace("%2e", ".")))
        if (url.scheme, url.netloc) == ("http", GATE):
            on_gate += 1
            path = urlsplit(urljoin("http://gate/", f".{url.path}")).path
            assert unquote(path).split("/")[1] == "llm", location
    assert on_gate > 1000


@pytest.fixture
def redirect(gate, tls_origin, authority):
    """Has the upstream answer /v1/start with the given redirect."""
    gate.ports[443] = tls_origin.port
    gate.configure(KEYS, routes=(ROUTE, OTHER), private=(local("api.test", 443),), extra_ca=authority.pem)

    def to(location, status=307):
        moved = Reply(b"", status, [("location", location)])
        tls_origin.respond = lambda request: moved if request.target == "/v1/start" else Reply()

    return to


@pytest.mark.parametrize("location", ["/v1/next?a=1", "next?a=1", "https://api.test/v1/next?a=1"])
@pytest.mark.parametrize("by_name", [False, True])
def test_a_client_follows_it_with_its_body_and_gets_the_key_added(gate, tls_origin, redirect, location, by_name):
    redirect(location)
    # The name resolves only in a sandbox, so here it is asked of the proxy.
    host, proxy = (GATE, f"http://{gate.inner}:{PROXY_PORT}") if by_name else (f"{gate.inner}:{CREDENTIAL_PORT}", None)
    reply = httpx.post(f"http://{host}/llm/start", content=b"hi", proxy=proxy, trust_env=False, follow_redirects=True)
    assert (reply.text, reply.url) == ("hello", f"http://{host}/llm/next?a=1")
    last = tls_origin.requests[-1]
    assert (last.target, last.body, last.values("x-key")) == ("/v1/next?a=1", b"hi", [KEYS["LLM_KEY"]])


def test_a_path_that_looks_like_another_route_gets_no_key(gate, tls_origin, redirect):
    redirect("/other/x")
    reply = gate.ask("GET /llm/start HTTP/1.0\r\n\r\n", CREDENTIAL_PORT)
    assert b"location: https://api.test/other/x\r\n" in reply
    redirect(f"http://{GATE}/other/x")
    assert outcome(gate.ask("GET /llm/start HTTP/1.0\r\n\r\n", CREDENTIAL_PORT)) == (502, "bad_response")
    assert [request.target for request in tls_origin.requests] == ["/v1/start"] * 2


def test_the_routes_paths_still_bind(gate, tls_origin, redirect):
    gate.configure(routes=(replace(ROUTE, paths=("/start",)),))
    redirect("/v1/admin")
    reply = httpx.get(f"http://{gate.inner}:{CREDENTIAL_PORT}/llm/start", trust_env=False, follow_redirects=True)
    assert (reply.headers["x-stockade-reason"], len(tls_origin.requests)) == ("path_not_allowed", 1)


def test_a_key_in_a_translated_location_is_masked(gate, redirect):
    redirect(f"/v1/next?key={KEYS['LLM_KEY']}", 201)
    assert b"location: /llm/next?key=" + b"*" * 15 + b"\r\n" in gate.ask(
        "GET /llm/start HTTP/1.0\r\n\r\n", CREDENTIAL_PORT
    )


def test_plain_http_through_the_proxy_keeps_its_location(gate, origin):
    origin.respond = lambda _: Reply(b"", 302, [("Location", "../next")])
    assert b"Location: ../next\r\n" in gate.ask("GET http://web.test/a/b HTTP/1.0\r\n\r\n")


class TestATunnelToTheCredentialPort:
    @pytest.mark.parametrize("host", ["gate.stockade.internal", "Gate.Stockade.Internal.", None])
    def test_it_serves_routes(self, gate, redirect, host):
        redirect("https://api.test/v1/next")
        authority = f"{host or gate.inner}:{CREDENTIAL_PORT}"
        with gate.tunnel(authority) as sock:
            sock.sendall(f"GET /llm/start HTTP/1.0\r\nHost: {authority}\r\n\r\n".encode())
            assert f"location: http://{authority}/llm/next\r\n".encode() in read_all(sock)
        assert [(d.via, d.rule) for d in gate.settled()] == [("route", "route:llm")]
        assert gate.lookups == ["api.test"]

    @pytest.mark.parametrize(
        ("line", "expected"),
        [
            ("GET /llm/x", (200, None)),
            ("GET http://api.test:443/x", (403, "unknown_route")),
            ("CONNECT api.test:443", (400, "bad_request")),
        ],
    )
    def test_and_nothing_else(self, gate, redirect, line, expected):
        reply = gate.ask(f"CONNECT {GATE} HTTP/1.0\r\n\r\n{line} HTTP/1.0\r\n\r\n")
        assert outcome(reply.partition(b"\r\n\r\n")[2]) == expected

    def test_the_gates_other_ports_stay_closed(self, gate):
        assert gate.verdict(f"gate.stockade.internal:{PROXY_PORT}") == (403, "not_allowed")
