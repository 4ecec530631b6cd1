"""A published port with no server behind it: what its visitors and the spool are told."""

import socket
import time

import httpx
import pytest

from stockade_egress.contract import ACTIVITY_FILE, RELAY_BASE_PORT, Relay
from tests.support.gate import LOCAL, eventually, outcome, read_all

GET = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture
def server(keep):
    """It holds a port, and refuses connections until it is told to listen."""
    sock = keep(socket.socket())
    sock.bind((LOCAL, 0))
    return sock


@pytest.fixture
def publish(make_gate, server):
    def make(**limits):
        gate = make_gate(**{"first_line_time": 60} | limits)
        gate.configure(relays=(Relay(RELAY_BASE_PORT, server.getsockname()[1]),))
        return gate

    return make


@pytest.mark.parametrize(("method", "body"), [("GET", b""), ("POST", b"x" * 500_000)], ids=["get", "upload"])
def test_an_http_client_and_the_spool_get_the_cause_and_the_remedy(publish, server, method, body):
    gate, port = publish(), server.getsockname()[1]
    reply = httpx.request(method, f"http://{gate.outer}:{RELAY_BASE_PORT}/", content=body, trust_env=False)
    assert (reply.status_code, reply.headers["x-stockade-reason"]) == (502, "not_listening")
    (decision,) = gate.settled()
    assert (decision.allowed, decision.via, decision.port, decision.reason) == (True, "relay", port, "not_listening")
    for text in (reply.text, decision.detail):
        assert "127.0.0.1" in text and f"listen on 0.0.0.0:{port}" in text


def test_a_request_may_come_byte_by_byte_and_head_gets_no_body(publish):
    with publish().open(RELAY_BASE_PORT) as sock:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in b"HEAD /a?b HTTP/1.0\r\n":
            sock.sendall(bytes([byte]))
            time.sleep(0.005)
        reply = read_all(sock)
    assert outcome(reply) == (502, "not_listening")
    assert reply.endswith(b"\r\n\r\n")


@pytest.mark.parametrize(
    "opening",
    [
        pytest.param(b"\x16\x03\x01\x02\x00\x01", id="tls"),
        pytest.param(b"SSH-2.0-client\r\n", id="ssh"),
        pytest.param(b"\0\0\0\x08\x04\xd2\x16\x2f", id="postgres"),
        pytest.param(b"GET key\r\n", id="redis"),
        pytest.param(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", id="http2"),
        pytest.param(b"A" * 40_000, id="endless"),
    ],
)
def test_another_protocol_is_closed_without_a_word_or_a_wait(publish, opening):
    gate = publish()
    with gate.open(RELAY_BASE_PORT) as sock:
        sock.sendall(opening)
        assert read_all(sock) == b""
    assert gate.settled()[0].reason == "not_listening"


def test_a_client_that_waits_for_a_greeting_is_let_go(publish):
    gate = publish(first_line_time=0.1)
    with gate.open(RELAY_BASE_PORT) as sock:
        assert read_all(sock) == b""
    assert gate.settled()[0].reason == "not_listening"


def test_a_server_that_comes_later_is_reached_and_may_speak_first(publish, server):
    gate = publish()
    assert outcome(gate.ask(GET, RELAY_BASE_PORT)) == (502, "not_listening")
    server.listen()
    with gate.open(RELAY_BASE_PORT) as sock, server.accept()[0] as accepted:
        accepted.sendall(b"220 ready")
        assert sock.recv(99) == b"220 ready"


def test_a_server_that_takes_no_more_connections_is_told_apart(publish, server):
    gate = publish(dial_time=0.1)
    server.listen(0)
    with socket.create_connection(server.getsockname()):
        assert outcome(gate.ask(GET, RELAY_BASE_PORT)) == (502, "unreachable")
    assert "0.0.0.0" not in gate.settled()[0].detail


def test_polling_makes_one_line_a_port_and_keeps_no_sandbox_busy(publish, keep):
    gate, second = publish(reminder=3600), keep(socket.socket())
    second.bind((LOCAL, 0))
    gate.configure(relays=(*gate.config.relays, Relay(RELAY_BASE_PORT + 1, second.getsockname()[1])))
    for turn in range(100):
        assert outcome(gate.ask(GET, RELAY_BASE_PORT + turn % 2)) == (502, "not_listening")
    assert [decision.port for decision in gate.decisions()] == [relay.agent_port for relay in gate.config.relays]
    assert sum(path.read_text().count("\n") for path in gate.spool.glob("*.jsonl")) == 2
    assert not (gate.spool / ACTIVITY_FILE).exists()


def test_a_fault_that_lasts_is_recorded_again(publish):
    gate = publish(reminder=0.1)
    eventually(lambda: gate.ask(GET, RELAY_BASE_PORT) and len(gate.decisions()) > 1)
