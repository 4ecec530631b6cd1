"""The gate as its two processes, steered only through its folders."""

import base64
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import stockade_egress
from stockade_egress.contract import CONFIG_FILE, CREDENTIAL_PORT, DEADLINE_FILE, SECRETS_FILE, Route, Target
from stockade_egress.net.tunnel import _PIPES
from tests.support.gate import LOCAL, eventually, local, outcome, read_all, read_head, replace
from tests.support.origin import Listener, echo


@pytest.fixture
def running(process_gate, echoer):
    process_gate.echo = f"echo.test:{echoer.port}"
    process_gate.start().configure(private=(local("echo.test", echoer.port),))
    yield process_gate
    assert "Traceback" not in process_gate.log.read_text()


def proxy_of(gate):
    (child,) = psutil.Process(gate.process.pid).children()
    return child


@pytest.mark.parametrize("text", [None, "", "soon", "nan", "inf", "-1", "1000000000"])
def test_without_a_future_deadline_it_exits(process_gate, text):
    (process_gate.control / DEADLINE_FILE).unlink()
    if text is not None:
        process_gate.set_deadline(text)
    assert process_gate.start().process.wait(10) == 0


def test_the_deadline_can_move_both_ways(process_gate):
    eventually(process_gate.start().status)
    process_gate.set_deadline(time.time() + 0.7)
    time.sleep(0.1)
    process_gate.set_deadline(time.time() + 600)
    with pytest.raises(subprocess.TimeoutExpired):
        process_gate.process.wait(0.9)
    assert psutil.Process(process_gate.process.pid).children() == []
    process_gate.set_deadline(deadline := time.time() + 0.2)
    assert process_gate.process.wait(10) == 0
    assert time.time() >= deadline


def test_it_reaps_children_that_it_did_not_start(process_gate):
    process_gate.start("sh", "-c", 'for i in $(seq 20); do sleep 0.3 & done; exec "$@"', "sh")
    eventually(process_gate.status)
    eventually(lambda: not psutil.Process(process_gate.process.pid).children())
    assert process_gate.process.poll() is None


def test_the_timer_imports_nothing_heavy():
    code = "import sys, stockade_egress.timer; print(*sys.modules)"
    library = Path(stockade_egress.__file__).parents[1]
    loaded = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=library, text=True).split()
    assert {"asyncio", "ssl", "json", "re", "typing", "socket"}.isdisjoint(loaded)


@pytest.mark.parametrize("ending", ["deadline", "term"])
def test_open_tunnels_get_their_last_counts(running, ending):
    proxy = proxy_of(running)
    with running.tunnel(running.echo) as sock:
        sock.sendall(b"abc")
        assert sock.recv(3) == b"abc"
        running.set_deadline(0) if ending == "deadline" else running.process.terminate()
        assert running.process.wait(10) == 0
        assert read_all(sock) == b""
    assert [(d.open, d.bytes_down, d.reason) for d in running.decisions()] == [(False, 3, None)]
    eventually(lambda: not proxy.is_running() or proxy.status() == psutil.STATUS_ZOMBIE)


def test_a_stopped_proxy_does_not_delay_the_end(running):
    proxy_of(running).suspend()
    running.set_deadline(0)
    assert running.process.wait(10) == 0


def test_a_dead_proxy_comes_back(running):
    for restarts in (1, 2):
        assert running.verdict(running.echo) == (200, None)
        proxy_of(running).kill()
        eventually(lambda count=restarts: running.status() == {"revision": "1", "restarts": count, "problem": None})
    assert running.verdict(running.echo) == (200, None)
    assert len(running.decisions()) == 3


def test_settings_apply_live_and_a_denied_name_is_never_looked_up(running, resolver):
    with running.tunnel(running.echo) as sock:
        running.configure(private=(), allow=(Target("gone.test", 443),))
        assert read_all(sock) == b""
    resolver.queries.clear()
    assert running.verdict(running.echo) == (403, "not_allowed")
    assert running.verdict("gone.test:443") == (502, "unresolved")
    assert set(resolver.queries) == {"gone.test"}


def test_unsound_settings_close_the_gate_until_mended(running):
    sound = json.loads(running.config.to_json())
    route = {"name": "r", "upstream": "http://api.test", "header": "K: {secret}", "secret": "S"}
    changes = [{"allow": [["*.test", 443]]}, {"inner_address": ""}, {"routes": [route]}, {"own_subnets": 1}]
    for text in ["{", *(json.dumps(sound | change) for change in changes)]:
        with running.tunnel(running.echo) as sock:
            replace(running.control / CONFIG_FILE, text)
            assert read_all(sock) == b""
        assert "closed" in eventually(lambda: running.status()["problem"])
        assert running.status()["revision"] is None
        with pytest.raises(ConnectionRefusedError):
            running.open()
        running.configure()
    assert running.status()["restarts"] == 0


def test_a_taken_port_is_tried_again(process_gate):
    with Listener(echo, process_gate.inner, CREDENTIAL_PORT):
        process_gate.configure()
        process_gate.start()
        assert "cannot listen" in eventually(lambda: process_gate.status().get("problem"))
    eventually(lambda: process_gate.status()["revision"] == "1")


def test_only_a_gate_with_routes_loads_openssl(running):
    def loaded():
        return any("/_ssl." in region.path for region in proxy_of(running).memory_maps())

    assert running.verdict(running.echo) == (200, None)
    assert not loaded()
    running.configure(routes=(Route("r", "https://api.test", "K: {secret}", "S"),))
    assert loaded() or "_ssl" in sys.builtin_module_names


def test_without_settings_the_proxy_leaves_and_only_then_the_status_says_so(running):
    (running.control / CONFIG_FILE).unlink()
    eventually(lambda: running.status() == {"revision": None, "restarts": 0, "problem": None})
    assert psutil.Process(running.process.pid).children() == []


def test_keys_rotate_and_stay_out_of_every_file(running, tls_origin, authority):
    route = Route("r", f"https://api.test:{tls_origin.port}", "K: {secret}", "S")
    settings = {
        "routes": (route,),
        "private": (local("api.test", tls_origin.port),),
        "extra_ca": authority.pem,
    }
    for key in ("made-up-key-1", "made-up-key-2"):
        running.configure({"S": key}, **settings)
        assert outcome(running.ask("GET /r HTTP/1.0\r\n\r\n", CREDENTIAL_PORT)) == (200, None)
        assert tls_origin.requests[-1].values("k") == [key]
    replace(running.vault / SECRETS_FILE, '{"S": "made-up-key-3')
    assert eventually(lambda: running.status()["problem"]) == "no usable value for S"
    assert outcome(running.ask("GET /r HTTP/1.0\r\n\r\n", CREDENTIAL_PORT)) == (503, "secret_unusable")
    assert not any("made-up" in path.read_text() for path in [running.log, *running.spool.iterdir()])


@pytest.mark.slow
def test_closed_tunnels_leave_no_descriptors(running, keep):
    proxy = proxy_of(running)
    before = proxy.num_fds()
    sockets = [running.tunnel(running.echo) for _ in range(200)]
    assert proxy.num_fds() <= before + 400 + 2 * _PIPES + 1
    for sock in sockets:
        sock.close()
    eventually(lambda: proxy.num_fds() == before + 1)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl_uses_the_proxy(running, tls_origin, authority):
    running.configure(private=(local("api.test", tls_origin.port),))
    curl = ["curl", "-sS", "--noproxy", "", "-x", f"{running.inner}:3128", "--cacert", authority.path]
    assert subprocess.check_output([*curl, f"https://api.test:{tls_origin.port}/"]) == b"hello"
    assert b"403" in subprocess.run([*curl, "https://other.test/"], capture_output=True).stderr


class TestUpstreamProxy:
    LOGIN = b"Proxy-Authorization: Basic " + base64.b64encode(b"me:made-up")

    @pytest.fixture(autouse=True)
    def _chain(self, running, resolver, keep, authority):
        self.heads = []

        def company_proxy(sock):
            self.heads.append(head := read_head(sock))
            if self.LOGIN not in head:
                sock.sendall(b"HTTP/1.1 407 Login\r\nContent-Length: 0\r\n\r\n")
            elif b"CONNECT api.outside.test:443" in head:
                sock.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                with authority.server_context("api.outside.test").wrap_socket(sock, server_side=True) as tls:
                    self.heads.append(read_head(tls))
                    tls.sendall(b"HTTP/1.1 204 Done\r\n\r\n")
            else:
                sock.sendall(b"HTTP/1.1 200 OK\r\n\r\nbanner")

        resolver.records["proxy.test"] = [LOCAL]
        running.configure(
            {"P": "me:made-up", "S": "made-up-key"},
            allow=(Target("outside.test", 22), Target("outside.test", 80), Target("api.test", 22)),
            routes=(Route("r", "https://api.outside.test", "K: {secret}", "S"),),
            upstream_proxy=f"http://proxy.test:{keep(Listener(company_proxy)).port}",
            upstream_proxy_secret="P",
            extra_ca=authority.pem,
        )

    def test_each_kind_of_request_goes_through_it(self, running):
        assert running.ask("CONNECT outside.test:22 HTTP/1.0\r\n\r\n").endswith(b"\r\n\r\nbanner")
        assert running.ask("GET http://outside.test/a HTTP/1.0\r\n\r\n").endswith(b"\r\n\r\nbanner")
        assert outcome(running.ask("GET /r/b HTTP/1.0\r\n\r\n", CREDENTIAL_PORT)) == (204, None)
        assert [(head.split()[1], b"made-up-key" in head, self.LOGIN in head) for head in self.heads] == [
            (b"outside.test:22", False, True),
            (b"http://outside.test/a", False, True),
            (b"api.outside.test:443", False, True),
            (b"/b", True, False),
        ]

    def test_refused_and_private_names_never_reach_it(self, running):
        assert running.verdict("other.test:22") == (403, "not_allowed")
        assert running.verdict("api.test:22") == (403, "private_address")
        assert running.verdict(running.echo) == (200, None)
        assert self.heads == []

    def test_its_refusal_is_a_502(self, running):
        running.configure({"P": "me:wrong"})
        assert running.verdict("outside.test:22") == (502, "upstream_proxy")
        assert outcome(running.ask("GET http://outside.test/ HTTP/1.0\r\n\r\n")) == (502, "upstream_proxy")
        running.configure({})
        assert running.verdict("outside.test:22") == (503, "secret_unusable")
