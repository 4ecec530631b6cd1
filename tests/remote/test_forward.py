"""`stockade forward`, and its route with a WebSocket client that is not Stockade's."""

import contextlib
import json
import os
import signal
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.sync.client import connect

from stockade import Sandbox
from tests.support.commands import client
from tests.support.site import eventually

pytestmark = [pytest.mark.docker, pytest.mark.both_transports]
# It answers only when its input has ended, and listens only on loopback.
REVERSER = """
import socketserver
class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(self.rfile.read()[::-1])
socketserver.ThreadingTCPServer.request_queue_size = 99
server = socketserver.ThreadingTCPServer(("127.0.0.1", 7000), Handler)
print("listening", flush=True)
server.serve_forever()
"""


def serving(box):
    process = box.spawn(["python3", "-c", REVERSER])
    eventually(lambda: process.output().stdout)


@contextlib.contextmanager
def forwarded(name, *ports):
    with client("forward", name, *(f"0:{port}" for port in ports), "--json") as process:
        yield process, *(json.loads(process.stdout.readline())["local"] for _ in ports)


def through(port, data):
    with socket.create_connection(("127.0.0.1", port), 60) as link, link.makefile("rb") as answer:
        with contextlib.suppress(ConnectionError):
            link.sendall(data)
            link.shutdown(socket.SHUT_WR)
            return answer.read()
        return b""


@pytest.mark.parametrize(
    "spec", [{}, {"profile": "root", "egress": {"allow": ["allowed.test"]}}], ids=["plain", "root"]
)
def test_many_connections_large_data_and_a_restart(shared, spec):
    with Sandbox.create(**spec) as box, forwarded(box.name, 7000, 8000) as (process, reverser, web):
        assert through(web, b"") == b""
        assert b"accepts connections on port 8000" in process.stderr.readline()
        box.write_file("/data/index.html", "<p>hello")
        box.spawn(["python3", "-m", "http.server", "--directory", "/data"])
        eventually(lambda: box.exec(["curl", "-s", "127.0.0.1:8000"]).ok)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{web}") as page:
            assert page.read() == b"<p>hello"
        serving(box)
        sent = [os.urandom(20 << 20), *(str(number).encode() + b"!" for number in range(80))]
        with ThreadPoolExecutor(8) as threads:
            assert all(threads.map(lambda data: through(reverser, data) == data[::-1], sent))
        box.stop()
        box.start()
        serving(box)
        assert through(reverser, b"ab") == b"ba"
        assert len(shared.events("port.forwarded", sandbox=box.name)) == 83
        assert not shared.events("drift", sandbox=box.name)
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), b"Traceback" in process.stderr.read()) == (130, False)


def test_mistakes(shared):
    name = Sandbox.create().name
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for words, said in [
            (["absent", "0:80"], "no sandbox named"),
            ([name, "0.0.0.0:80:80"], "loopback only"),
            ([name, "80:0"], "LOCAL:PORT"),
            ([name, f"{taken.getsockname()[1]}:80"], "Name another"),
        ]:
            done = shared.cli("forward", *words)
            assert (done.returncode, said in done.stderr) == (1, True), done.stderr


def test_another_websocket_client(server):
    with server.used_by(token := server.token("websockets")), Sandbox.create() as box:
        serving(box)
        url = f"{server.url.replace('https', 'wss')}/v1/sandboxes/{box.name}/ports/7000"
        options = {"ssl": server.authority.client_context(), "proxy": None}
        with connect(url, additional_headers={"Authorization": f"Bearer {token}"}, **options) as link:
            link.send(b"ab")
            link.send(b"")
            assert list(link) == [b"ba", b""]
