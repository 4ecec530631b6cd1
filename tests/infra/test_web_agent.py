"""examples/web-agent, deployed as its README says."""

import contextlib
import http.client
import json
import os
import shutil

import pytest

from tests.support.boxes import declared
from tests.support.deployments import CHECKOUT, remove_built_images, up
from tests.support.ports import unused_port
from tests.support.site import eventually, inspect, unique

pytestmark = pytest.mark.docker

DIAL = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])), 1)"


@pytest.fixture
def example(site, tmp_path):
    """A copy on a free port, with a .env that a careless COPY would take along."""
    folder, port = tmp_path / "web-agent", unused_port()
    shutil.copytree(CHECKOUT / "examples/web-agent", folder)
    spec = folder / "sandbox.yaml"
    spec.write_text(spec.read_text().replace("15173", str(port)))
    (folder / "skills/summarise/.env").write_text("KEY=value")
    yield spec, port
    remove_built_images(site)


def fetch(port, path, body=None):
    def attempt():
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=10)
        with contextlib.suppress(ConnectionError), contextlib.closing(connection):
            connection.request("POST" if body else "GET", path, body)
            response = connection.getresponse()
            return None if response.getheader("X-Stockade-Reason") else (response.status, response.read().decode())

    return eventually(attempt)


def test_the_web_agent(site, example):
    spec, port = example
    name, neighbour = unique("web"), unique("neighbour")
    row = up(site, name, "-f", spec)
    assert row["urls"] == [f"http://127.0.0.1:{port}"] and "SLIDES_RUNTIME is not set" in row["notices"][0]
    assert "<h1>Web agent</h1>" in fetch(port, "/")[1]
    assert json.loads(fetch(port, "/skills")[1]) == ["release-notes", "summarise"]
    assert site.exec(name, "ls", "-A", "/opt/agent/skills/summarise").stdout == "SKILL.md\n"
    assert fetch(port, "/notes", "Ship on Friday")[0] == 201
    status, message = fetch(port, "/slides")
    assert status == 503 and "set SLIDES_RUNTIME" in message

    site.cli("down", name, check=True)
    row = up(site, name, "-f", spec, env=os.environ | {"SLIDES_RUNTIME": str(spec.parent / "slides-runtime")})
    assert "reuses the data" in row["notices"][0]
    assert fetch(port, "/slides") == (200, "# Ship on Friday\n\n---\n\n")

    declared(site, neighbour)
    assert site.exec(neighbour, "ls", "-A", "/data").stdout == ""
    agent, gate = (inspect(row[key])["NetworkSettings"]["Networks"] for key in ("container", "gate"))
    inner = [(agent[row["network"]]["IPAddress"], "5173"), (gate[row["network"]]["IPAddress"], "3128")]
    for target in inner:
        assert site.exec(name, "python3", "-c", DIAL, *target).exit_code == 0
    for target in (*inner, (gate[row["outer_network"]]["IPAddress"], "20000")):
        assert site.exec(neighbour, "python3", "-c", DIAL, *target).exit_code == 1
