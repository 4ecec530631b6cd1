"""An upgrade replaces Stockade and its libraries under a running supervisor, which then needs none of their files."""

import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import pytest

import stockade
from stockade.host.home import Home
from tests.support.commands import nap, sleepers
from tests.support.site import Site, eventually
from tests.support.startup import at_startup

CHECKOUT = Path(__file__).parents[2]
# The libraries are too large to copy and remove, so each use of their files, and of Python's, is noted instead.
NOTE_USES = """
import os, sys

def note(event, details):
    if event in ("open", "os.listdir", "os.scandir") and str(details[0]).startswith({installed!r}):
        if os.path.exists({notes!r}):
            with open({notes!r}, "a") as file:
                print(details[0], file=file)

if sys.orig_argv[-1] == "stockade_supervisor":
    sys.addaudithook(note)
"""
ASK_TWICE = "from stockade.client.connection import call; call('GET', '/v1/status'); call('GET', '/v1/approvals')"


def install(folder, version=None):
    """Lay the packages out as the wheel does, and return the variables that select them."""
    skipped = shutil.ignore_patterns("__pycache__")
    for package in CHECKOUT.glob("[a-z]*/stockade*/__init__.py"):
        shutil.copytree(package.parent, folder / package.parent.name, ignore=skipped)
    shutil.copytree(CHECKOUT / "images", folder / "stockade/_assets/images")
    version = version or metadata.version("stockade")
    (about := folder / f"stockade-{version}.dist-info").mkdir()
    (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: stockade\nVersion: {version}\n")
    return {"PYTHONPATH": os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))}


def client(variables, *words):
    done = subprocess.run([sys.executable, *words], env=os.environ | variables, capture_output=True, text=True, cwd="/")
    assert "Traceback" not in done.stderr, done.stderr
    return done


def use_everything(site, folder):
    (context := folder / "context").mkdir()
    (context / "Dockerfile").write_text("FROM stockade/agent\n")
    subprocess.run("git init -q && echo A=b > .env && git add .", shell=True, cwd=context, check=True)
    for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32-le"):
        rule = f"{{id: no-db, command: [db-{encoding}], verdict: block, reason: No.}}"
        site.home.policy.write_text(f"rules: [{rule}]", encoding)
        assert stockade.run([f"db-{encoding}"]).outcome == "blocked"
    asked = stockade.run(["git", "push"])
    assert site.call("POST", f"approvals/{asked.approval_id}/approve")["token"]
    assert stockade.run(["git", "status"], workspace=context, allow=["bücher.test"]).ok
    with pytest.raises(stockade.InvalidInput):
        stockade.run(["true"], memory="lots")
    with stockade.Sandbox.create(build=context, egress={"allow": ["api.test"]}) as box:
        long = nap()
        result = box.exec(["sleep", long], timeout=2)
        assert (result.outcome, result.warning) == ("timed_out", None)
        eventually(lambda: not sleepers(long))
        box.copy_in(context, "copy")
        assert json.loads(site.cli("verify", box.name, "--json").stdout)["ok"]
        box.extend("1m")
        for report in ("top", f"history/{box.name}", "events", "sandboxes"):
            assert site.call("GET", report)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(site.call("GET", "status")["metrics_url"]) as metrics:
            assert box.name.encode() in metrics.read()
        box.stop()
        assert box.read_file("copy/Dockerfile")


@pytest.mark.docker
def test_every_feature_works_once_the_package_is_gone(tmp_path):
    copy, notes = tmp_path / "installed", tmp_path / "uses"
    libraries = {sysconfig.get_path("stdlib"), *(path for path in sys.path if path.endswith("-packages"))}
    watch = NOTE_USES.format(installed=(str(copy), str(CHECKOUT), *libraries), notes=str(notes))
    with Site(tmp_path / "home", **at_startup(tmp_path / "python", watch)) as site:
        client(install(copy, "99.0"), "-c", ASK_TWICE)
        shutil.rmtree(copy)
        notes.touch()
        use_everything(site, tmp_path)
        assert site.call("GET", "status")["version"] == "99.0"
        site.stop()
        assert sorted(set(notes.read_text().splitlines())) == []


@pytest.mark.slow
def test_a_client_says_once_that_the_supervisor_is_older(engineless, tmp_path):
    def warnings(version, edit=""):
        shutil.rmtree(copy, ignore_errors=True)
        variables = install(copy, version)
        with open(copy / "stockade_supervisor/daemon/main.py", "a") as file:
            file.write(edit)
        return client(variables, "-c", ASK_TWICE).stderr.splitlines()

    copy = tmp_path / "installed"
    assert warnings("1.9.0") == []
    assert warnings("1.9.0") == warnings("1.8.0", "# Other code.\n") == []
    (rebuilt,) = warnings("1.9.0", "# Other code.\n")
    assert "an older build of Stockade 1.9.0" in rebuilt
    (upgraded,) = warnings("1.10.0")
    assert "1.9.0, which is older than this 1.10.0. Run `stockade supervisor stop`" in upgraded
    variables = {"PYTHONPATH": str(copy)}
    doctor = client(variables, "-m", "stockade_cli", "doctor", "--json")
    assert (doctor.stdout.count("which is older"), doctor.stderr) == (1, "")
    assert client(variables, "-m", "stockade_cli", "supervisor", "stop").stderr == ""


def test_the_first_release_is_known_by_its_silence(tmp_path):
    home = Home(tmp_path)
    with socket.socket(socket.AF_UNIX) as listener, home.socket_address() as address, ThreadPoolExecutor(1) as pool:
        listener.bind(address)
        listener.listen()
        listener.settimeout(60)
        asked = pool.submit(client, {"STOCKADE_HOME": str(tmp_path)}, "-c", ASK_TWICE)
        for _ in range(2):
            with listener.accept()[0] as link:
                link.recv(1 << 16)
                link.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
    assert asked.result().stderr.count("is older than this Stockade. Run `stockade supervisor stop`") == 1
