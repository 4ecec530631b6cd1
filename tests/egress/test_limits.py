"""Bounds on heads, time, connections, floods and the spool, with the limits scaled down."""

import shutil
import time
from pathlib import Path

import pytest

from stockade_egress.audit.ledger import Ledger
from stockade_egress.audit.spool import Spool
from stockade_egress.contract import RELAY_BASE_PORT, Reason, Relay, Target
from stockade_egress.limits import Limits
from tests.support.gate import eventually, local, outcome, read_all, read_spool
from tests.support.origin import Listener, Reply


def test_the_defaults_outlast_five_silent_minutes():
    assert Limits().idle == 15 * 60


def test_the_manual_names_every_reason():
    manual = (Path(__file__).parents[2] / "docs" / "egress.md").read_text()
    assert [reason for reason in Reason if f"`{reason}`" not in manual] == []


@pytest.mark.parametrize("opening", ["", "CONNECT web.test:80 HTTP/1.0\r\n\r\n"])
def test_a_reply_may_be_silent_for_longer_than_every_limit_but_idle(make_gate, origin, opening):
    brief = dict.fromkeys(["head_time", "keep_alive", "lookup_time", "dial_time", "connect_time"], 0.25)
    origin.respond = lambda _: time.sleep(0.6) or Reply(iter([b"at ", b"last"]))
    assert make_gate(**brief).ask(f"{opening}GET http://web.test/ HTTP/1.0\r\n\r\n").endswith(b"\r\nat last")


def test_idleness_counts_across_both_directions(make_gate, keep):
    def trickle(sock):
        for _ in range(16):
            time.sleep(0.05)
            sock.sendall(b".")
        read_all(sock)

    gate = make_gate(idle=0.5)
    gate.ports[7] = keep(Listener(trickle)).port
    with gate.tunnel("echo.test:7") as sock:
        assert read_all(sock) == b"." * 16
    assert gate.settled()[0].reason == "idle"


@pytest.mark.parametrize(("extra", "status"), [(0, 200), (1, 431), (1 << 20, 431)])
def test_the_head_is_bounded(gate, extra, status):
    start = "CONNECT echo.test:7 HTTP/1.0\r\nX: "
    assert outcome(gate.ask(start.ljust(Limits.head_size - 4 + extra, "a") + "\r\n\r\n"))[0] == status


@pytest.mark.parametrize("earlier", [b"", b"GET http://web.test/ HTTP/1.1\r\nHost: a\r\n\r\n"])
def test_a_trickled_head_runs_out_of_time(make_gate, earlier):
    gate = make_gate(head_time=0.2)
    with gate.open() as sock:
        sock.sendall(earlier)
        for _ in range(10):
            time.sleep(0.05)
            sock.sendall(b"G")
        sock.sendall(b" http://web.test/ HTTP/1.0\r\n\r\n")
        assert b" 408 " in read_all(sock)


def test_silent_connections_are_closed(make_gate, echoer):
    gate = make_gate(head_time=0.2)
    gate.ports[443] = echoer.port
    gate.configure(private=(local("api.test", 443),))
    with gate.open() as mute, gate.tunnel("api.test:443") as no_hello:
        assert (read_all(mute), len(read_all(no_hello))) == (b"", 7)
    assert gate.settled()[0].reason == "sni_missing"


def test_connections_are_bounded_apart_from_visitors(make_gate, echoer):
    gate = make_gate(connections=2)
    gate.configure(relays=(Relay(RELAY_BASE_PORT, echoer.port),))
    with gate.tunnel("echo.test:7"), gate.tunnel("echo.test:7"):
        assert gate.verdict("echo.test:7") == (503, "too_many_connections")
        assert gate.ask("visitor", RELAY_BASE_PORT) == b"visitor"
    eventually(lambda: gate.verdict("echo.test:7") == (200, None))


def test_what_cannot_be_recorded_does_not_pass(make_gate):
    gate = make_gate(segment_size=500, spool_size=1500)
    with gate.tunnel("echo.test:7") as early:
        eventually(lambda: gate.verdict("echo.test:7") == (503, "spool_full"))
        gate.lookups.clear()
        assert gate.ask("GET http://web.test/ HTTP/1.0\r\n\r\n").startswith(b"HTTP/1.1 503")
        assert gate.lookups == []
        early.sendall(b"abc")
        assert early.recv(3) == b"abc"
    collected = []

    def drain():
        for path in sorted(gate.spool.glob("*.jsonl"))[:1]:
            collected.extend(read_spool(gate.spool))
            path.unlink()
        return any(d.bytes_up == 3 for d in collected) and any(d.reason == "spool_full" for d in collected)

    eventually(drain)
    eventually(lambda: gate.verdict("echo.test:7") == (200, None) or not drain())


def test_a_missing_spool_closes_the_gate(gate):
    assert gate.verdict("echo.test:7") == (200, None)
    gate.settled()
    shutil.rmtree(gate.spool)
    assert gate.verdict("echo.test:7") == (503, "spool_full")


@pytest.mark.parametrize("names", [1, 5000])
def test_a_flood_is_counted_in_few_lines(tmp_path, names):
    now = 0.0
    ledger = Ledger(Spool(str(tmp_path), Limits()), Limits(), lambda: now)

    def refuse(host):
        decision = ledger.draft("connect", Target(host, 443))
        decision.reason = Reason.NOT_ALLOWED
        ledger.refuse(decision)

    for number in range(5000):
        refuse(f"n{number % names}.test")
    ledger.flush()
    assert sum(decision.count for decision in read_spool(tmp_path)) == 5000
    assert len(next(tmp_path.iterdir()).read_text().splitlines()) <= 62
    assert read_spool(tmp_path)[-1].host == ("n0.test" if names == 1 else "*")
    now += Limits.flood_window
    refuse("later.test")
    assert (read_spool(tmp_path)[-1].host, ledger.settled) == ("later.test", True)
    assert not any(decision.open for decision in read_spool(tmp_path))
    ledger.close()


def test_segments_sort_in_writing_order_when_the_clock_steps_back(tmp_path, monkeypatch):
    for line, clock in enumerate([10**18, 5, 5]):
        monkeypatch.setattr(time, "time_ns", lambda clock=clock: clock)
        spool = Spool(str(tmp_path), Limits())
        assert spool.append(str(line))
        spool.close()
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == ["0\n", "1\n", "2\n"]
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o644}
