"""Engines that answer as Docker does, and cannot do the job, are named and refused wherever they are met."""

import contextlib
import http.server
import json
import re
import socketserver
import tempfile
import threading

import pytest

import stockade
from stockade_supervisor.backends.docker import doctor
from stockade_supervisor.backends.docker.engine import unsupported
from tests.support.site import Site

VERSION = {"Platform": {"Name": ""}, "Components": [{"Name": "Engine"}], "ApiVersion": "1.47", "MinAPIVersion": "1.24"}
SECURITY = ["name=seccomp,profile=builtin", "name=cgroupns"]
INFO = dict.fromkeys(("MemoryLimit", "SwapLimit", "CpuCfsQuota", "PidsLimit"), True) | {
    "ServerVersion": "28.1.1",
    "OperatingSystem": "Ubuntu 24.04.2 LTS",
    "DockerRootDir": "/var/lib/docker",
    "NCPU": 2,
    "MemTotal": 8 << 30,
    "SecurityOptions": SECURITY,
}
PODMAN = {"Components": [{"Name": "Podman Engine"}, {"Name": "Conmon"}]}
# The name that it is refused by, and how its /version and /info differ from Docker Engine's.
ENGINES = [
    ("Podman", PODMAN | {"ApiVersion": "1.41"}, {"BuildahVersion": "1.28.2", "ServerVersion": "4.3.1"}),
    ("Podman", PODMAN | {"ApiVersion": "1.40"}, {}),
    ("Docker Desktop", {"Platform": {"Name": "Docker Desktop 4.33.0 (160616)"}}, {"OperatingSystem": "Docker Desktop"}),
    ("snap", {}, {"OperatingSystem": "Ubuntu Core 24", "DockerRootDir": "/srv/moved"}),
    ("snap", {}, {"DockerRootDir": "/var/snap/docker/common/var-lib-docker"}),
    ("SELinux", {}, {"SecurityOptions": [*SECURITY, "name=selinux"]}),
]


class Answers(http.server.BaseHTTPRequestHandler):
    """An engine that holds nothing."""

    def do_GET(self):
        path = re.sub(r"^/v[\d.]+|\?.*", "", self.path)
        empty = {"/containers/json": [], "/networks": [], "/volumes": {"Volumes": []}}
        body = (self.server.answers | empty).get(path)
        self.send_response(404 if body is None else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(json.dumps(body).encode())

    def do_POST(self):
        self.server.changes.append(self.path)
        self.send_error(500)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def mock_engine(version, info):
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        socketserver.ThreadingUnixStreamServer(f"{folder}/engine.sock", Answers) as server,
    ):
        server.answers, server.changes = {"/version": VERSION | version, "/info": INFO | info}, []
        server.url = f"unix://{folder}/engine.sock"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.mark.parametrize(("name", "version", "info"), [*ENGINES, (None, {}, {})])
async def test_doctor_names_it_with_the_way_out(monkeypatch, name, version, info):
    with mock_engine(version, info) as server:
        monkeypatch.setenv("DOCKER_HOST", server.url)
        found = next(doctor.findings(await doctor.look()))
    assert (found.name, found.status) == ("engine", "fail" if name else "ok")
    assert not name or (name in found.detail and found.fix)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "version", "info"), [ENGINES[1], ENGINES[-1]])
def test_nothing_is_started_and_nothing_falls_back(tmp_path, name, version, info):
    (tmp_path / "Dockerfile").write_text("FROM stockade/agent\n")
    home = tmp_path / "home"
    with mock_engine(version, info) as server, Site(home, DOCKER_HOST=server.url) as site:
        for fallback in ("bubblewrap", "host"):
            result = stockade.run(["touch", "made"], fallback=fallback)
            assert (result.outcome, name in result.reason) == ("error", True)
        for spec in ({}, {"name": "named"}, {"build": tmp_path}):
            with pytest.raises(stockade.Refused, match=name):
                stockade.Sandbox.create(**spec)
        done = site.cli("up", "box")
        assert (done.returncode, name in done.stderr) == (1, True)
        assert (site.events("run.fallback"), server.changes) == ([], [])


@pytest.mark.parametrize(("mode", "refused"), [("1", True), ("0", False)])
def test_selinux_is_in_the_way_only_while_it_enforces(tmp_path, mode, refused):
    (tmp_path / "enforce").write_text(mode)
    assert bool(unsupported.reason(VERSION, INFO | ENGINES[-1][2], tmp_path / "enforce")) == refused
    assert not unsupported.reason(VERSION, INFO, tmp_path / "enforce")
