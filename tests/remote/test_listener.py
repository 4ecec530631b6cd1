"""The listener's certificates and limits, and what the client makes of a bad setting or a lost connection."""

import contextlib
import http.client
import json
import os
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives import serialization

import stockade
from stockade import Sandbox
from stockade_supervisor.remote import lobby
from tests.support.certificates import Authority
from tests.support.site import Site, eventually


def head(token, line, **headers):
    fields = {"Host": "a", "Authorization": f"Bearer {token}"} | {k.replace("_", "-"): v for k, v in headers.items()}
    return "".join([f"{line} HTTP/1.1\r\n", *(f"{key}: {value}\r\n" for key, value in fields.items()), "\r\n"]).encode()


def approvals(link, token):
    link.sendall(head(token, "GET /v1/approvals"))
    with http.client.HTTPResponse(link) as reply:
        reply.begin()
        return reply.read()


def is_closed(sock):
    try:
        while sock.recv(1 << 16):
            pass
    except (BlockingIOError, ssl.SSLWantReadError):
        return False
    except OSError:
        pass
    return True


def test_it_is_off_by_default(engineless):
    assert engineless.call("GET", "status")["api_url"] is None


def test_it_speaks_only_tls(bare):
    with socket.create_connection(bare.address, 30) as plain, contextlib.suppress(ConnectionError):
        plain.sendall(head(bare.token("a"), "GET /v1/status"))
        assert not plain.recv(100).startswith(b"HTTP")


def test_a_new_certificate_is_served_at_once_and_a_broken_one_never(bare, tmp_path):
    token, pid, files = bare.token("a"), bare.supervisor().pid, {"cert": "tls.crt", "key": "tls.key"}
    renewed = Authority(tmp_path)
    renewed.issue("127.0.0.1", **{key: tmp_path / name for key, name in files.items()})
    with bare.dial() as earlier:
        os.replace(tmp_path / "tls.crt", bare.home.path / "tls.crt")
        assert bare.ask(token, "GET /v1/status").status == 200
        assert "is not the key of" in bare.call("GET", "status")["problems"][0]
        os.replace(tmp_path / "tls.key", bare.home.path / "tls.key")
        with pytest.raises(ssl.SSLCertVerificationError):
            bare.dial()
        earlier.sendall(head(token, "GET /v1/status"))
        assert earlier.recv(12) == b"HTTP/1.1 200"
    bare.authority = renewed
    assert bare.ask(token, "GET /v1/status").status == 200
    assert (bare.call("GET", "status")["problems"], bare.supervisor().pid) == ([], pid)
    assert [event["type"] for event in bare.events("certificate")] == ["certificate.invalid", "certificate.reloaded"]


def lock(file):
    key, locked = (
        serialization.load_pem_private_key(file.read_bytes(), None),
        serialization.BestAvailableEncryption(b"a"),
    )
    file.write_bytes(key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, locked))


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda home: (home / "tls.crt").unlink(), "listen.cert: .* is no file"),
        (lambda home: lock(home / "tls.key"), "has a password"),
        (lambda home: (home / "tls.crt").write_text((home / "tls.crt").read_text(), "utf-16"), "PEM text in ASCII"),
        (lambda home: None, "Cannot listen on .* in use"),
    ],
)
def test_a_listener_that_cannot_start_says_why(tmp_path, spoil, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = {"address": taken.getsockname()[1], "cert": "tls.crt", "key": "tls.key"}
        with Site(tmp_path, {"listen": listen}, DOCKER_HOST=f"unix://{tmp_path}/none") as site:
            Authority(tmp_path / "ca").issue("localhost", cert=tmp_path / "tls.crt", key=tmp_path / "tls.key")
            spoil(tmp_path)
            with pytest.raises(stockade.InvalidInput, match=words):
                site.call("GET", "status")


def test_a_supervisor_that_listens_does_not_leave_when_idle(bare):
    bare.configure(idle_exit="1ms")
    token = bare.token("a")
    time.sleep(2.5)
    assert bare.ask(token, "GET /v1/status").status == 200


def test_what_a_client_has_set_wrongly_is_named(bare, tmp_path):
    token = bare.token("a")
    good = bare.variables_of(token)
    (tmp_path / "saved.pem").write_text(f"Caf\xe9\n{bare.authority.pem}", "utf-16", newline="\r\n")
    for changes, words in [
        ({"STOCKADE_URL": f" {bare.url}/ ", "STOCKADE_TOKEN": f"{token}\r\n", "STOCKADE_CA": "saved.pem"}, ""),
        ({"STOCKADE_URL": bare.url.replace("https", "http")}, "speaks only TLS"),
        ({"STOCKADE_URL": bare.url.replace("//", f"//{token}@")}, "Expected https://HOST:PORT"),
        ({"STOCKADE_URL": "https://127.0.0.1:99999"}, "Expected https://HOST:PORT"),
        ({"STOCKADE_URL": "https://127.0.0.1:1"}, "Cannot reach"),
        ({"STOCKADE_TOKEN": ""}, "needs a token"),
        ({"STOCKADE_TOKEN": f'"{token}"'}, "has quotes"),
        ({"STOCKADE_TOKEN": f"{token}\r\nA: b"}, "has quotes"),
        ({"STOCKADE_TOKEN": "stk_other"}, "not known here"),
        ({"STOCKADE_CA": ""}, "STOCKADE_CA must name"),
        ({"STOCKADE_CA": str(Authority(tmp_path / "other").path)}, "not accepted"),
        ({"STOCKADE_CA": "absent.pem"}, "STOCKADE_CA: Cannot read"),
    ]:
        done = bare.cli("ls", env=os.environ | good | changes, cwd=tmp_path)
        assert done.returncode == bool(words) and words in done.stderr, (changes, done.stderr)
        assert token not in done.stderr and len(done.stderr.splitlines()) == bool(words)
    assert not os.path.exists(good["STOCKADE_HOME"])
    bare.authority.issue("other.test", cert=bare.home.path / "tls.crt", key=bare.home.path / "tls.key")
    assert "must be valid for 127.0.0.1" in bare.cli("ls", env=os.environ | good).stderr


def test_what_needs_the_homes_files_says_so(bare):
    with bare.used_by(bare.token("a", "admin")):
        for words in (
            ["backup", "a.zip"],
            ["restore", __file__],
            ["env"],
            ["monitoring", "up"],
            ["supervisor", "stop"],
        ):
            assert "without STOCKADE_URL" in bare.cli(*words).stderr, words


@pytest.mark.slow
def test_idle_and_slow_connections_starve_nobody_and_are_shown_out(bare):
    token = bare.token("a")
    with contextlib.ExitStack() as held:
        known = held.enter_context(bare.dial())
        assert approvals(known, token) == b"[]"
        crowd = [held.enter_context(socket.create_connection(bare.address)) for _ in range(lobby.SEATS + 200)]
        for _ in range(20):
            crowd.append(held.enter_context(bare.dial()))
            crowd[-1].sendall(b"GET /v1/status HTTP/1.1\r\nHo")
        assert bare.ask(token, "GET /v1/status").status == 200
        assert bare.supervisor().num_fds() < lobby.SEATS + 100
        for each in crowd:
            each.setblocking(False)
        eventually(lambda: all(map(is_closed, crowd)), lobby.FIRST_REQUEST_SECONDS + 30)
        assert approvals(known, token) == b"[]"


async def test_the_address_with_the_most_seats_loses_one():
    hall, shown_out = lobby.Lobby(3), []
    with socket.socket() as sock:
        for number, address in enumerate(["lone", "crowd", "crowd", "crowd", "crowd"]):
            hall.enter(lobby.Guest(number, sock, address, lambda number=number: shown_out.append(number)))
    assert shown_out == [1, 2]


def test_wrong_tokens_lock_nobody_out_and_are_journalled_as_a_count(bare):
    token, before = bare.token("a"), bare.home.log.stat().st_size
    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(lambda n: bare.ask(f"stk_{n}", "GET /v1/status").status, range(300))) == {401}
    for garbage in (
        b"\0" * 99,
        b"GET / HTTP/9\r\n\r\n",
        b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 999,
        head("\xe9", "GET /"),
    ):
        with bare.dial() as link:
            link.sendall(garbage)
            assert link.recv(100)[9:12] in (b"400", b"401")
    assert bare.ask(token, "GET /v1/status").status == 200
    assert (len(bare.events("access")), bare.home.log.stat().st_size) == (1, before)
    bare.restart()
    assert [(each["cause"], each["count"]) for each in bare.events("access")] == [
        ("wrong_token", 1),
        ("wrong_token", 300),
    ]


def test_a_token_past_its_limits_holds_up_no_other(bare):
    bare.configure(listen={"requests": 3})
    greedy, other = bare.token("greedy"), bare.token("other")

    def open_requests(count, size):
        with contextlib.ExitStack() as held:
            for _ in range(count):
                held.enter_context(bare.dial()).sendall(head(greedy, "POST /v1/check", Content_Length=size))
            refused = eventually(lambda: (got := bare.ask(greedy, "POST /v1/check", {"argv": ["ls"]})).kind and got)
            assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
            assert bare.ask(other, "POST /v1/check", {"argv": ["ls"]}).status == 200
        eventually(lambda: bare.ask(greedy, "POST /v1/check", {"argv": ["ls"]}).status == 200)
        return refused.message

    assert "listen.requests" in open_requests(3, 10)
    assert "32m" in open_requests(2, 16 << 20)
    with bare.dial() as link:
        link.sendall(head(other, "POST /v1/check", Content_Length=(16 << 20) + 1))
        assert link.recv(12) == b"HTTP/1.1 400"


@pytest.mark.slow
def test_requests_beyond_the_rate_wait_and_then_are_refused(bare):
    bare.configure(listen={"rate": 1})
    hasty, other = bare.token("hasty"), bare.token("other")
    with ThreadPoolExecutor(30) as threads:
        statuses = list(threads.map(lambda _: bare.ask(hasty, "GET /v1/status").status, range(30)))
    assert set(statuses) == {200, 429} and statuses.count(200) >= 6
    assert bare.ask(other, "GET /v1/status").status == 200


def test_an_upload_past_the_limit_is_refused_and_dropped(bare, tmp_path):
    bare.configure(listen={"upload": "1m"})
    (tmp_path / "large").write_bytes(bytes(40 << 20))
    with bare.used_by(bare.token("a")), pytest.raises(stockade.Refused, match=r"listen\.upload"):
        Sandbox.create(workspace=tmp_path)
    assert not list((bare.home.path / "uploads").iterdir())


@contextlib.contextmanager
def cable(address):
    """A TCP relay on loopback. Yields its port, and a function that cuts all its connections."""
    links = []

    def pass_on(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                links.extend(pair := (listener.accept()[0], socket.create_connection(address)))
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=pass_on, args=ends, daemon=True).start()

    def cut(*_):
        while links:
            with contextlib.suppress(OSError), links.pop() as link:
                link.shutdown(socket.SHUT_RDWR)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1], cut
        listener.shutdown(socket.SHUT_RDWR)
        cut()


@pytest.mark.docker
async def test_a_lost_connection_is_an_error_and_nothing_runs_twice(server, monkeypatch):
    with server.used_by(server.token("flaky")), cable(server.address) as (port, cut), monkeypatch.context() as patch:
        patch.setenv("STOCKADE_URL", f"https://127.0.0.1:{port}")
        box, script = Sandbox.create(), "echo ran >>count; echo begun; sleep 1"
        results = [
            box.exec(["sh", "-c", script], timeout=60, on_stdout=cut),
            box.shell().run(script, timeout=60, on_stdout=cut),
            await (await stockade.aio.Sandbox.connect(box.name)).exec(["sh", "-c", script], timeout=60, on_stdout=cut),
        ]
        for result in results:
            assert (result.outcome, result.exit_code, result.stdout) == ("error", 125, "begun\n")
            assert "Lost contact" in result.reason
        eventually(lambda: len(server.events("run.finished", sandbox=box.name)) == 3)
        assert box.read_file("count") == b"ran\n" * 3

        # One that was cut while it was idle is not used again.
        cut()
        assert box.exec(["true"]).ok

        def half():
            yield b"half"
            eventually(lambda: server.exec(box.name, "test", "-s", "got").exit_code == 0)
            cut()
            yield b"more"

        assert box.exec(["sh", "-c", "cat >got && touch whole"], stdin=half(), timeout=60).outcome == "error"
        eventually(lambda: "left" in json.dumps(server.events("run.finished", sandbox=box.name)))
        assert not box.exec(["test", "-e", "whole"]).ok


@pytest.mark.docker
def test_calls_share_a_connection_but_a_child_of_fork_has_its_own(server, monkeypatch):
    from stockade.client import remote

    dial, dialled = remote.dial, []
    monkeypatch.setattr(remote, "dial", lambda named: dialled.append(1) or dial(named))
    with server.used_by(server.token("thrifty")), Sandbox.create() as box:
        dialled.clear()
        assert [box.exec(["echo", str(n)]).stdout for n in range(5)] == [f"{n}\n" for n in range(5)]
        assert (box.info().name, dialled) == (box.name, [])
        with monkeypatch.context() as child:
            child.setattr(remote.os, "getpid", lambda: 1)
            assert (box.exec(["true"]).ok, dialled) == (True, [1])
