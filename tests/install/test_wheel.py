"""The wheel in a new venv, as a user who is not root, with a long home that has spaces in it."""

import hashlib
import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import pytest

from stockade.host.engine_address import resolve_engine
from stockade.host.home import tool_cache
from tests.support.needs import need
from tests.support.site import Site, eventually, unique

pytestmark = [pytest.mark.docker, pytest.mark.host_engine, pytest.mark.timeout(900)]

CHECKOUT = Path(__file__).parents[2]
OWN_PROGRAM = """
import pulumi, stockade
from stockade_infra import Sandbox

pulumi.export("container", Sandbox({name!r}, stockade.SandboxSpec(ttl="10m")).container)
"""


class Stranger:
    """Root plays `nobody`, in the group of the engine's socket. Anybody else plays themselves."""

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "my state" / ("a rather long name " * 6).strip()
        self.uid = os.geteuid() or pwd.getpwnam("nobody").pw_uid
        group = os.stat(resolve_engine()).st_gid
        self._user = {} if os.geteuid() else {"user": self.uid, "group": self.uid, "extra_groups": [group]}
        inherited = {key: value for key, value in os.environ.items() if key.startswith(("SSL_", "DOCKER_HOST"))}
        self._env = inherited | {
            "PATH": f"{folder}/venv/bin:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(folder / "user"),
            "STOCKADE_HOME": str(self.home),
            "STOCKADE_METRICS": "127.0.0.1:0",
            "STOCKADE_OFFLINE": "1",
        }

    def own(self, path):
        subprocess.run(["chown", "-hR", f"{self.uid}", path], check=True)
        return path

    def sh(self, script, cwd=None):
        options = {"env": self._env, "cwd": cwd or self.folder, "stdin": subprocess.DEVNULL, **self._user}
        done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, **options)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout


def dependencies(pip, wheel, python):
    """A folder with what the wheel asks for. It is kept, since reading the index is most of an installation."""
    key = hashlib.sha256((CHECKOUT / "pyproject.toml").read_bytes() + os.fsencode(os.path.realpath(python)))
    if not (kept := Path(sys.prefix, f"wheels-{key.hexdigest()[:12]}")).exists():
        subprocess.run([*pip, "download", "-q", "--dest", draft := wheel.with_name("wheels"), wheel], check=True)
        (draft / wheel.name).unlink()
        shutil.move(draft, kept)
    return kept


@pytest.fixture(scope="module")
def stranger():
    python = sys.executable if os.geteuid() else shutil.which("python3", path="/usr/bin")
    need(python, "a Python that any user can run")
    with tempfile.TemporaryDirectory(prefix="stranger-", dir="/tmp") as name:
        folder = Path(name)
        subprocess.run([sys.executable, "-m", "build", "-w", "-o", folder, CHECKOUT], check=True, capture_output=True)
        subprocess.run([python, "-m", "venv", "--without-pip", folder / "venv"], check=True)
        pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python"]
        [wheel] = folder.glob("*.whl")
        # Python compiles what is used, which is a small part.
        options = ["-q", "--no-compile", "--no-index", "--find-links", dependencies(pip, wheel, python)]
        subprocess.run([*pip, "install", *options, wheel], check=True)
        user = Stranger(folder)
        (folder / "user/.cache").mkdir(parents=True)
        if (pulumi := tool_cache() / "pulumi").exists():
            # Spares a second download. The cache's Debian roots must not be copied: their device files never end.
            shutil.copytree(pulumi, folder / "user/.cache/stockade/pulumi", symlinks=True)
        with Site(user.home) as site:
            assert site.home.id
            user.own(folder)
            yield user


def test_it_is_the_wheel_that_runs(stranger):
    assert stranger.sh("stockade --version").startswith("stockade 0.")
    assert stranger.sh("python -c 'import stockade; print(stockade.__file__)'").startswith(f"{stranger.folder}/venv/")


def test_a_runs_files_belong_to_its_caller(stranger):
    script = "whoami; git init -q; touch made; git status -s"
    assert stranger.sh(f"mkdir work; stockade run -w work -- sh -ec '{script}'") == "agent\n?? made\n"
    assert (stranger.folder / "work/made").stat().st_uid == stranger.uid != 0


def test_up_verify_and_down(stranger):
    name = unique()
    said = stranger.sh(f"stockade up {name} --allow origin.test 2>&1")
    assert stranger.sh(f"stockade exec {name} -- sh -c 'echo hello >note; cat note'") == "hello\n"
    report = json.loads(stranger.sh(f"stockade verify {name} --json"))
    assert report["ok"]
    assert ("rp_filter" in said) is any("rp_filter" in warning for warning in report["warnings"])
    stranger.sh(f"stockade down {name} --purge")
    assert json.loads(stranger.sh("stockade ls --json")) == []


def test_a_project_of_ones_own(stranger):
    name, project = unique(), stranger.folder / "project"
    project.mkdir()
    (project / "Pulumi.yaml").write_text("name: mine\nruntime: python\n")
    (project / "__main__.py").write_text(OWN_PROGRAM.format(name=name))
    prepared = 'eval "$(stockade env)"; pulumi stack select --create dev >&2'
    container = stranger.sh(f"{prepared}; pulumi up -yf >&2; pulumi stack output container", stranger.own(project))
    (row,) = json.loads(stranger.sh("stockade ls --json"))
    assert (row["container"], row["state"]) == (container.strip(), "running")
    stranger.sh(f"{prepared}; pulumi destroy -yf", project)
    assert json.loads(stranger.sh("stockade ls --json")) == []


def test_monitoring(stranger):
    urls = json.loads(stranger.sh("stockade monitoring up --prometheus-port 0 --json"))

    def scraped():
        with urllib.request.urlopen(f"{urls['prometheus_url']}/api/v1/query?query=stockade_engine_up") as reply:
            return json.load(reply)["data"]["result"]

    assert eventually(scraped, 90)[0]["value"][1] == "1"
    stranger.sh("stockade monitoring down")
    with pytest.raises(OSError, match="refused"):
        scraped()
