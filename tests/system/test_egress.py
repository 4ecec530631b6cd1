"""Real clients in a real sandbox, going through its gate to origins and a resolver that the tests start."""

import json
import os
import socket
import subprocess
import threading
import zipfile
from types import SimpleNamespace

import pytest

from stockade_egress.contract import PLACEHOLDER
from tests.support.certificates import Authority
from tests.support.gate import read_head
from tests.support.lab import lab as make_lab
from tests.support.mirrors import agent_packages
from tests.support.origin import Origin, Reply
from tests.support.ports import unused_port
from tests.support.site import docker, eventually, inspect

pytestmark = [pytest.mark.docker, pytest.mark.host_engine]

KEY = f"sk-{os.urandom(16).hex()}"
CA = "/opt/trust/ca.pem"
CLIENTS = {
    "curl": ("curl -fsS https://HOST/hello", "hello"),
    "urllib": ("python -c 'import urllib.request as u; print(u.urlopen(\"https://HOST/hello\").read())'", "hello"),
    "git": ("git clone -q https://HOST/project.git /tmp/HOST && git -C /tmp/HOST log --format=%s", "first"),
    "pip": ("pip install --retries 0 -t /tmp/pip-HOST -f https://HOST/index.html --no-index tiny", "installed tiny"),
}
CHAT = """
import openai, urllib.request
for chunk in openai.OpenAI().chat.completions.create(model="m", messages=[], stream=True):
    print(chunk.choices[0].delta.content, end="")
    urllib.request.urlopen("https://origin.test/heard")
"""
# Sends one event, and then repeats whatever comes, as an upgraded connection would.
WEB_AGENT = """
import socket
server = socket.create_server(("", 5173))
while True:
    link = server.accept()[0]
    head = link.recv(9999)
    upgrade = b"101 Switching Protocols\\r\\nUpgrade: websocket\\r\\n\\r\\n"
    events = b"200 OK\\r\\nContent-Type: text/event-stream\\r\\n\\r\\ndata: one\\n\\n"
    link.sendall(b"HTTP/1.1 " + (upgrade if b"websocket" in head else events))
    while data := link.recv(9999):
        link.sendall(data)
    link.close()
"""


def _publish(folder):
    """A file, a git repository and a wheel."""
    (folder / "hello").write_text("hello")
    git = "git -c user.name=a -c user.email=a@origin.test -c commit.gpgsign=false"
    script = (
        f"git init -q work && {git} -C work commit -q --allow-empty -m first && git clone -q --bare work project.git"
    )
    subprocess.run(f"{script} && git -C project.git update-server-info", shell=True, cwd=folder, check=True)
    wheel = "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(folder / wheel, "w") as archive:
        archive.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr("tiny-1.0.dist-info/RECORD", "")
    (folder / "index.html").write_text(f'<!DOCTYPE html><a href="{wheel}">{wheel}</a>')


class Sites:
    """Files, and a model that sends each word only when the agent has said that it heard the last."""

    def __init__(self, folder):
        self.folder, self.heard = folder, threading.Semaphore(0)

    def __call__(self, request):
        path = request.target.partition("?")[0]
        if path == "/v1/chat/completions":
            return Reply(self._words(), headers=[("Content-Type", "text/event-stream")])
        if path == "/heard":
            self.heard.release()
            return Reply()
        file = self.folder / path.lstrip("/")
        kind = "text/html" if file.suffix == ".html" else "application/octet-stream"
        return Reply(file.read_bytes(), headers=[("Content-Type", kind)]) if file.is_file() else Reply(b"", 404)

    def _words(self):
        for word in ("one ", "two"):
            yield f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': word}}]})}\n\n".encode()
            if not self.heard.acquire(timeout=60):
                return
        yield b"data: [DONE]\n\n"


@pytest.fixture(scope="module")
def world(shared, tmp_path_factory):
    files, trust = tmp_path_factory.mktemp("files"), tmp_path_factory.mktemp("trust")
    _publish(files)
    authority = Authority(trust)
    tls = authority.server_context("origin.test", "api.test", "other.test", "counted.test")
    port = unused_port()
    with make_lab() as lab, Origin(lab.address, 443, tls, Sites(files)) as origin:
        egress = lab.egress(("origin.test", 443), ("api.test", 443), ("counted.test", 443))
        # It would answer, if the gate let anybody ask.
        lab.resolver.records["other.test"] = [lab.address]
        trusting = dict.fromkeys(("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"), CA)
        route = {
            "header": "Authorization: Bearer {secret}",
            "secret_env": "OPENAI_API_KEY",
            "url_env": "OPENAI_BASE_URL",
        }
        row = shared.create(
            command=["python3", "-c", WEB_AGENT],
            env=trusting | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"},
            mounts=[f"{authority.path}:{CA}", f"{agent_packages()}:/opt/packages"],
            ports=[f"{port}:5173"],
            egress=egress | {"extra_ca": str(authority.path)},
            credentials=[{"upstream": "https://api.test/v1", **route}],
            secrets={"OPENAI_API_KEY": KEY},
        )

        def sh(script, **options):
            return shared.exec(row["name"], "sh", "-c", script, timeout=180, **options)

        yield SimpleNamespace(row=row, name=row["name"], sh=sh, origin=origin, resolver=lab.resolver, port=port)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_client_reaches_the_listed_name_and_no_other(shared, world, client):
    def refusals():
        return sum(event["count"] for event in shared.events("egress.denied") if event["host"] == "other.test")

    script, sign = CLIENTS[client]
    done = world.sh(script.replace("HOST", "origin.test"))
    assert done.exit_code == 0, done.stderr
    assert sign in done.stdout
    before = refusals()
    assert world.sh(script.replace("HOST", "other.test")).exit_code != 0
    eventually(lambda: refusals() > before)
    assert ["other.test"] not in [request.values("host") for request in world.origin.requests]
    assert "other.test" not in world.resolver.queries


def test_the_agent_itself_gets_no_query_to_the_resolver(world):
    query = rb"\0\0\1\0\0\1\0\0\0\0\0\0\4leak\4test\0\0\1\0\1".decode()
    for server in (world.resolver.address, "127.0.0.11"):
        sent = world.sh(f"""python -c 'import socket; socket.socket(type=2).sendto(b"{query}", ("{server}", 53))'""")
        # Newer engines give an internal network no default route.
        assert sent.exit_code == 0 or "Network is unreachable" in sent.stderr
    assert world.sh("getent hosts leak.test").exit_code == 2
    assert world.sh("curl -fsS https://origin.test/hello").stdout == "hello"
    assert "leak.test" not in world.resolver.queries
    links = inspect(world.row["gate"])["NetworkSettings"]["Networks"]
    assert world.resolver.askers == {links[world.row["outer_network"]]["IPAddress"]}


def test_each_decision_is_in_the_journal_once_also_when_the_supervisor_was_away(shared, world):
    def decisions():
        found = shared.events("egress", sandbox=world.name)
        return [event for event in found if event["host"] in ("counted.test", "uncounted.test") and not event["open"]]

    shared.kill()
    both = "curl -fsS https://counted.test/hello; curl -s https://uncounted.test"
    assert docker("exec", world.row["container"], "sh", "-c", both, check=False) == "hello"
    eventually(lambda: len(decisions()) >= 2)
    shared.stop()
    allowed, denied = sorted(decisions(), key=lambda event: event["type"])
    assert (allowed["type"], allowed["rule"], allowed["count"]) == ("egress.allowed", "private:counted.test:443", 1)
    assert min(allowed["bytes_up"], allowed["bytes_down"]) > 100
    assert (denied["type"], denied["reason"], denied["count"], denied["bytes"]) == (
        "egress.denied",
        "not_allowed",
        1,
        0,
    )


def test_openai_streams_through_a_route_and_the_key_is_nowhere_to_be_found(shared, world):
    done = shared.exec(world.name, "python3", "-c", CHAT, env={"PYTHONPATH": "/opt/packages"}, timeout=240)
    assert (done.exit_code, done.stdout) == (0, "one two"), done.stderr
    (request,) = (request for request in world.origin.requests if request.method == "POST")
    assert (request.values("authorization"), request.values("host")) == ([f"Bearer {KEY}"], ["api.test"])

    # What is left out was made before the key was. The text comes on stdin, to keep it out of /proc.
    places = "/data /home /tmp /etc /run /var/tmp /dev/shm /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/1/root/run"
    search = f"grep -rlsF -D skip -f - {places}"
    assert "environ" in world.sh(search, stdin=PLACEHOLDER.encode()).stdout
    assert world.sh(search, stdin=KEY.encode()).stdout == ""

    eventually(lambda: any(event["via"] == "route" for event in shared.events("egress.allowed")))
    texts = [docker("inspect", world.row["container"], world.row["gate"])]
    for command in (
        ["logs", world.name],
        ["logs", world.name, "--gate"],
        ["inspect", world.name],
        ["events", "--json"],
    ):
        shown = shared.cli(*command, check=True)
        texts += [shown.stdout, shown.stderr]
    assert not [text for text in texts if KEY in text]
    files = [file for file in shared.home.path.rglob("*") if file.is_file()]
    assert shared.home.database in files
    assert not [file for file in files if KEY.encode() in file.read_bytes()]


@pytest.mark.parametrize(
    ("header", "status", "first"),
    [("Upgrade: websocket", b"101", b""), ("Accept: text/event-stream", b"200", b"data: one\n\n")],
)
def test_the_relay_streams_to_the_hosts_loopback(world, header, status, first):
    def opened():
        link = socket.create_connection(("127.0.0.1", world.port), 30)
        link.sendall(f"GET / HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n".encode())
        try:
            if read_head(link).startswith(b"HTTP/1.1 " + status):
                return link
        except ConnectionResetError:
            pass
        return link.close()

    with eventually(opened) as link, link.makefile("rb") as stream:
        assert stream.read(len(first)) == first
        for message in (b"\x81\x02hi", b"later"):
            link.sendall(message)
            assert stream.read(len(message)) == message


def test_verify_passes_with_routes_ports_and_mounts_and_asks_no_resolver(shared, world):
    before = list(world.resolver.queries)
    report = json.loads(shared.cli("verify", world.name, "--json").stdout)
    assert report["ok"], report
    assert world.resolver.queries == before
