"""CONNECT tunnels and the relay: what passes, what is refused, and what is recorded."""

import random
import socket
import ssl
import threading
import time

import pytest

from stockade_egress.contract import ACTIVITY_FILE, RELAY_BASE_PORT, Reason, Relay, Target
from stockade_egress.net import tunnel
from tests.support.gate import eventually, local, outcome, read_all, read_head
from tests.support.origin import Listener, Reply


def test_a_tunnel_is_recorded_when_it_opens_and_with_its_totals(make_gate):
    gate = make_gate(progress=0.05)
    with gate.tunnel("ECHO.test.:7") as sock:
        (first,) = gate.decisions()
        assert (first.allowed, first.open, first.rule) == (True, True, "private:echo.test:7")
        sock.sendall(b"12345")
        assert sock.recv(9) == b"12345"
        eventually(lambda: gate.decisions()[0].bytes_down == 5)
        sock.sendall(b"6")
        assert sock.recv(9) == b"6"
    (last,) = gate.settled()
    assert (last.id, last.host, last.bytes_up, last.bytes_down) == (first.id, "echo.test", 6, 6)
    assert (gate.spool / ACTIVITY_FILE).exists()


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("other.test:7", "not_allowed"),
        ("echo.test:8", "not_allowed"),
        ("sub.echo.test:7", "not_allowed"),
        ("echo.test.other.test:7", "not_allowed"),
        ("127.0.0.1:7", "ip_literal"),
        ("2130706433:7", "ip_literal"),
        ("[::1]:7", "ip_literal"),
    ],
)
def test_a_refusal_gives_its_reason_and_causes_no_lookup(gate, target, reason):
    reply = gate.ask(f"CONNECT {target} HTTP/1.1\r\nHost: echo.test:7\r\n\r\n")
    assert outcome(reply) == (403, reason)
    assert reason.encode() in reply.partition(b"\r\n\r\n")[2]
    assert [(decision.allowed, decision.reason) for decision in gate.settled()] == [(False, reason)]
    assert gate.lookups == []
    assert not (gate.spool / ACTIVITY_FILE).exists()


def test_only_refusals_that_carry_the_revision_go_unrecorded(gate):
    def ask(target, mark):
        return gate.ask(f"CONNECT {target} HTTP/1.1\r\nHost: x\r\nX-Stockade-Verify: {mark}\r\n\r\n")

    assert outcome(ask("drill.test:7", gate.config.revision)) == (403, "not_allowed")
    assert outcome(ask("guess.test:7", "a-guess")) == (403, "not_allowed")
    assert outcome(ask("echo.test:7", gate.config.revision)) == (200, None)
    assert [decision.host for decision in gate.settled(2)] == ["guess.test", "echo.test"]


def test_a_listed_name_needs_a_rule_for_a_private_address(gate, echoer):
    gate.configure(allow=(Target("echo.test", 7),), private=())
    assert gate.verdict("echo.test:7") == (403, "private_address")
    assert gate.settled()[0].detail == "127.0.0.1"
    assert echoer.connections == 0


def test_an_unreachable_host_is_a_failure_and_no_denial(gate, echoer):
    echoer.close()
    assert gate.verdict("echo.test:7") == (502, "unreachable")
    assert gate.settled()[0].allowed


def test_early_bytes_and_a_half_close_are_passed_on(gate, keep):
    gate.ports[7] = keep(Listener(lambda sock: sock.sendall(read_all(sock).upper()))).port
    assert gate.ask("CONNECT echo.test:7 HTTP/1.0\r\n\r\nearly").endswith(b"\r\n\r\nEARLY")
    assert gate.settled()[0].bytes_up == 5


def test_the_agent_can_go_on_sending_after_the_far_side_has_finished(gate, keep):
    heard = []

    def listen_only(sock):
        sock.shutdown(socket.SHUT_WR)
        heard.append(read_all(sock))

    gate.ports[7] = keep(Listener(listen_only)).port
    with gate.tunnel("echo.test:7") as sock:
        assert sock.recv(1) == b""
        sock.sendall(b"late")
    assert eventually(lambda: heard) == [b"late"]


@pytest.mark.parametrize("pipes", [4, 1, 0])
def test_stalled_and_dropped_tunnels_never_mix_their_bytes(make_gate, monkeypatch, keep, pipes):
    monkeypatch.setattr(tunnel, "_PIPES", pipes)
    gate = make_gate()
    payloads = [random.Random(seed).randbytes(12 << 20) for seed in range(3)]
    gate.ports[7] = keep(Listener(lambda sock: sock.sendall(payloads[sock.recv(1)[0]]))).port
    sockets = [keep(gate.tunnel("echo.test:7")) for _ in payloads]
    for number, sock in enumerate(sockets):
        sock.sendall(bytes([number]))
    time.sleep(0.2)
    sockets[0].close()
    assert [read_all(sockets[number]) == payloads[number] for number in (2, 1)] == [True, True]


def test_a_change_closes_only_what_it_no_longer_allows(gate):
    with gate.tunnel("echo.test:7") as kept, gate.tunnel("web.test:80") as dropped:
        gate.configure(private=(local("echo.test", 7),))
        assert read_all(dropped) == b""
        kept.sendall(b"x")
        assert kept.recv(1) == b"x"
        gate.configure(private=(), allow=(Target("echo.test", 7),))
        assert read_all(kept) == b""
    assert [decision.reason for decision in gate.settled(2)] == [Reason.REVOKED] * 2


class TestPort443:
    @pytest.fixture(autouse=True)
    def _allow(self, gate, tls_origin):
        gate.ports[443] = tls_origin.port
        gate.configure(private=(local("api.test", 443),))

    def test_the_same_name_passes(self, gate, authority):
        with authority.client_context().wrap_socket(gate.tunnel("api.test"), server_hostname="API.test") as tls:
            tls.sendall(b"GET / HTTP/1.0\r\n\r\n")
            assert read_all(tls).endswith(b"hello")
        (decision,) = gate.settled()
        assert decision.allowed and decision.bytes_up > 200

    @pytest.mark.parametrize(("name", "reason"), [("other.test", "sni_mismatch"), (None, "sni_missing")])
    def test_another_name_is_one_denial_and_nothing_leaves(self, gate, authority, keep, name, reason):
        heard = []
        gate.ports[443] = keep(Listener(lambda sock: heard.append(read_all(sock)))).port
        context = authority.client_context()
        context.check_hostname = False
        with pytest.raises(ssl.SSLError, match="ACCESS_DENIED"):
            context.wrap_socket(gate.tunnel("api.test:443"), server_hostname=name)
        (decision,) = gate.settled()
        assert (decision.allowed, decision.reason, decision.detail) == (False, reason, name)
        assert sum(len(path.read_text().splitlines()) for path in gate.spool.glob("*.jsonl")) == 1
        assert eventually(lambda: heard) == [b""]

    @pytest.mark.parametrize("first", ["SSH-2.0-client\r\n", "\x16\x03\x01\x01"])
    def test_other_protocols_are_refused(self, gate, first):
        gate.ask(f"CONNECT api.test:443 HTTP/1.0\r\n\r\n{first}")
        assert gate.settled()[0].reason == "sni_missing"

    def test_a_tunnel_that_is_never_used_is_no_denial(self, gate):
        gate.tunnel("api.test:443").close()
        assert [(decision.allowed, decision.bytes_up) for decision in gate.settled()] == [(True, 0)]


class TestRelay:
    @pytest.fixture(autouse=True)
    def _publish(self, gate, origin):
        gate.configure(relays=(Relay(RELAY_BASE_PORT, origin.port),))

    def test_it_carries_a_websocket(self, gate, origin):
        origin.respond = lambda _: Reply(status=101, headers=[("Upgrade", "websocket")])
        with gate.open(RELAY_BASE_PORT) as sock:
            sock.sendall(b"GET / HTTP/1.1\r\nHost: ui\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
            assert outcome(read_head(sock)) == (101, None)
            sock.sendall(b"\x81\x02hi")
            assert sock.recv(9) == b"\x81\x02hi"
        eventually((gate.spool / ACTIVITY_FILE).exists)
        assert gate.decisions() == []

    def test_events_arrive_as_they_are_sent(self, gate, origin):
        seen = threading.Event()
        origin.respond = lambda _: Reply(f"data: {ready()}\n\n".encode() for ready in (bool, seen.wait))
        with gate.open(RELAY_BASE_PORT) as sock:
            sock.sendall(b"GET / HTTP/1.0\r\n\r\n")
            read_head(sock)
            assert sock.recv(99) == b"data: False\n\n"
            seen.set()
            assert read_all(sock) == b"data: True\n\n"

    def test_a_port_that_is_withdrawn_closes(self, gate, origin):
        with gate.open(RELAY_BASE_PORT) as sock:
            eventually(lambda: origin.connections)
            gate.configure(relays=())
            assert read_all(sock) == b""
        with pytest.raises(ConnectionRefusedError):
            gate.open(RELAY_BASE_PORT)

    @pytest.mark.parametrize("port", [RELAY_BASE_PORT, 3128, 3129])
    def test_each_listener_admits_one_peer(self, gate, origin, port):
        with gate.open(port, source="127.0.0.9") as sock:
            assert read_all(sock) == b""
        (decision,) = gate.settled()
        assert (decision.reason, decision.detail, origin.connections) == ("foreign_peer", "127.0.0.9", 0)

    @pytest.mark.parametrize("port", [3128, 3129])
    def test_the_outer_address_has_no_proxy(self, gate, port):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((gate.outer, port))
