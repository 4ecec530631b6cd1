"""Plain HTTP through the proxy: every request is judged, and none can hide inside another."""

import http.client
import random

import pytest

from stockade_egress.contract import PROXY_PORT
from tests.support.gate import outcome, read_all, read_head
from tests.support.origin import Listener, Reply

GET = "GET http://web.test/a HTTP/1.1\r\nHost: web.test\r\n"
POST = GET.replace("GET", "POST")


def test_host_follows_the_url_and_hop_headers_stay_behind(gate, origin):
    reply = gate.ask(
        "GET HTTP://Web.Test?q=1 HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: x\r\n"
        "Connection: X-Hop, Upgrade\r\nUpgrade: h2c\r\nX-Hop: 1\r\nX-Kept: 2\r\n\r\n"
    )
    assert reply.endswith(b"hello")
    (request,) = origin.requests
    assert (request.target, request.headers) == ("/?q=1", [("host", "web.test"), ("x-kept", "2")])
    (decision,) = gate.settled()
    assert (decision.via, decision.port, decision.bytes_down) == ("http", 80, len(reply))


def test_each_request_on_a_kept_connection_is_judged(gate, origin):
    reply = gate.ask(f"{GET}\r\n{GET}\r\nGET http://other.test/ HTTP/1.1\r\nHost: web.test\r\n\r\n{GET}\r\n")
    assert (reply.count(b"hello"), reply.count(b" 403 ")) == (2, 1)
    assert [(d.host, d.allowed) for d in gate.settled(3)] == [("web.test", True)] * 2 + [("other.test", False)]
    assert [decision.bytes_up for decision in gate.decisions()] == [len(GET) + 2] * 2 + [0]
    assert (len(origin.requests), origin.connections) == (2, 1)


def test_large_bodies_pass_both_ways_with_either_framing(gate, origin, keep):
    body = random.Random(1).randbytes(3 << 20)
    origin.respond = lambda request: Reply(iter([request.body]))
    client = keep(http.client.HTTPConnection(gate.inner, PROXY_PORT, timeout=10))
    for sent in (body, iter([body[:9], body[9:]])):
        client.request("PUT", "http://web.test/", sent)
        assert client.getresponse().read() == body
    client.request("HEAD", "http://web.test/")
    assert client.getresponse().status == 200


def test_expect_continue_is_answered_by_the_origin(gate, origin):
    with gate.open() as sock:
        sock.sendall(f"{POST}Expect: 100-continue\r\nContent-Length: 2\r\n\r\n".encode())
        assert outcome(read_head(sock))[0] == 100
        sock.sendall(b"ok")
        assert outcome(read_head(sock))[0] == 200
    assert origin.requests[0].body == b"ok"


@pytest.mark.parametrize(
    "text",
    [
        f"{POST}Content-Length: 4\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        f"{POST}Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        f"{POST}Content-Length: +2\r\n\r\nab",
        f"{POST}Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        f"{POST}Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
        f"{POST}Transfer-Encoding: chunked\r\n\r\n1\r\nabc0\r\n\r\n",
        f"{POST}Content-Length: 9\r\n\r\nshort",
        f"{GET}X: a\rY: b\r\n\r\n",
        f"{GET}Host: other.test\r\n\r\n",
        "POST http://web.test/ HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "GET http://web.test@other.test/ HTTP/1.0\r\n\r\n",
        "GET http://other.test#@web.test/ HTTP/1.0\r\n\r\n",
        "GET http://other.test\\.web.test/ HTTP/1.0\r\n\r\n",
        "GET https://web.test/ HTTP/1.0\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: web.test\r\n\r\n",
        "CONNECT echo.test:7 HTTP/1.0\r\nContent-Length: 2\r\n\r\nab",
        "CONNECT echo.test:99999 HTTP/1.0\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "\x16\x03\x01\x02\x00",
        "GET",
    ],
)
def test_malformed_or_ambiguous_input_gets_400(gate, origin, text):
    assert outcome(gate.ask(text)) == (400, "bad_request")
    assert gate.settled()[0].reason == "bad_request"
    assert origin.requests == []
    assert gate.ask(f"{GET}\r\n").endswith(b"hello")


def test_connection_cannot_strip_the_length_to_turn_a_body_into_a_request(gate, origin):
    hidden = "GET /hidden HTTP/1.1\r\nHost: other.test\r\n\r\n"
    gate.ask(f"{POST}Connection: Content-Length\r\nContent-Length: {len(hidden)}\r\n\r\n{hidden}")
    assert [(request.target, request.body) for request in origin.requests] == [("/a", hidden.encode())]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (b"", b"bad_response"),
        (b"SSH-2.0-server\r\n\r\n", b"bad_response"),
        (b"HTTP/1.1 101 Switching\r\nUpgrade: h2c\r\n\r\n", b"bad_response"),
        (b"HTTP/1.0 200 OK\r\n\r\nuntil close", b"until close\r\n0\r\n\r\n"),
        (
            b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nokHTTP/1.1 200 Extra\r\n\r\n",
            b"\r\n\r\nokHTTP/1.1 200 OK",
        ),
    ],
)
def test_odd_upstreams(gate, keep, answer, expected):
    gate.ports[80] = keep(Listener(lambda sock: read_head(sock) and sock.sendall(answer))).port
    assert expected in gate.ask(f"{GET}\r\n" * 2)


def test_a_reply_that_breaks_off_is_not_made_to_look_whole(gate, keep):
    answer = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"
    gate.ports[80] = keep(Listener(lambda sock: read_head(sock) and sock.sendall(answer))).port
    assert gate.ask(f"{GET}\r\n").endswith(b"half\r\n")
    assert gate.settled()[0].reason == "bad_response"


def test_a_reply_may_come_before_the_body(gate, keep):
    def refuse_early(sock):
        read_head(sock)
        sock.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
        read_all(sock)

    gate.ports[80] = keep(Listener(refuse_early)).port
    with gate.open() as sock:
        sock.sendall(f"{POST}Content-Length: 999\r\n\r\nstart".encode())
        assert outcome(read_all(sock)) == (413, None)
