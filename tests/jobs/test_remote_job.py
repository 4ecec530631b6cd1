"""A laptop's coding job: its client has a network of its own, with one cable to the supervisor, and no socket."""

import contextlib
import json
import os
import random
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.jobs.test_coding_job import EDIT, NEW_TEST, PIP_SETTINGS
from tests.support.mirrors import DOWNLOADS, PYPI
from tests.support.needs import need
from tests.support.remote import Server
from tests.support.site import STOCKADE, unique

pytestmark = pytest.mark.docker
# The socket's folder, and the engine's, are hidden from it.
AWAY = 'mount -t tmpfs none "$HIDDEN" && DOCKER_HOST=unix:///no-engine exec "$@"'
JOB = """
set -eux
stockade doctor
stockade up "$NAME" --template coder -w tinycss2-1.4.0
stockade cp mirror.pem "$NAME:/data"
stockade exec "$NAME" -- pip install -q webencodings pytest
stockade exec "$NAME" -i -- sh -c 'cat >tests/test_minify.py' <test_minify.py
if stockade shell "$NAME" 'python -m pytest -q tests/test_minify.py'; then exit 1; fi
stockade shell "$NAME" - <edit.sh
stockade shell "$NAME" 'python -m pytest -q | tail -1'
stockade exec "$NAME" -d -- python -m http.server --bind 127.0.0.1 8000
stockade forward "$NAME" 8000 &
trap "kill $!" EXIT
curl -fsS --noproxy '*' --retry 20 --retry-all-errors --retry-delay 1 http://127.0.0.1:8000/tests/test_minify.py
stockade up "$NAME" --template coder -w tinycss2-1.4.0
if stockade up "$NAME" --template coder --ttl 5m; then exit 1; fi
stockade apply "$NAME"
stockade down "$NAME"
"""


@contextlib.contextmanager
def laptop():
    """Yields this host's address on the cable, and the prefix that runs a program at its other end."""
    need(os.geteuid() == 0, "root, to make a network namespace")
    net, link = f"198.19.{random.randrange(256)}", unique("lap")
    argv = ["unshare", "--net", "sh", "-c", "ip link set lo up && echo ready && exec cat"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        there = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        here = f"ip link add {link} type veth peer eth0 netns {holder.pid}; ip addr add {net}.1/30 dev {link}"
        subprocess.run(["sh", "-ec", f"{here}; ip link set {link} up"], check=True)
        subprocess.run([*there, "sh", "-ec", f"ip addr add {net}.2/30 dev eth0; ip link set eth0 up"], check=True)
        yield f"{net}.1", there


def test_install_test_edit_preview_and_apply(tmp_path, lab, index, authority):
    work, name = tmp_path / "work", unique()
    with tarfile.open(DOWNLOADS / "tinycss2-1.4.0.tar.gz") as release:
        release.extractall(work)
    with laptop() as (address, there), Server(tmp_path / "home", {"pool": {"size": 0}}, host=address) as server:
        (server.home.path / "templates").mkdir()
        template = {"egress": lab.egress(PYPI), "env": PIP_SETTINGS}
        (server.home.path / "templates/coder.yaml").write_text(json.dumps(template))
        files = {
            "mirror.pem": authority.pem,
            "ca.pem": server.authority.pem,
            "test_minify.py": NEW_TEST,
            "edit.sh": EDIT,
        }
        for file, text in files.items():
            (work / file).write_text(text)
        env = server.variables_of(server.token("laptop", templates=["coder"]))
        env |= {"STOCKADE_CA": "ca.pem", "HIDDEN": str(server.home.path), "NAME": name}
        env["PATH"] = f"{Path(STOCKADE).parent}:{os.environ['PATH']}"
        argv = [*there, "unshare", "--mount", "sh", "-c", AWAY, "sh", "bash", "-c", JOB]
        done = subprocess.run(argv, env=env, cwd=work, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, (done.stdout[-3000:], done.stderr[-3000:])

        assert "1 failed" in done.stdout and " passed in " in done.stdout and NEW_TEST in done.stdout
        assert "def minify" in (work / "tinycss2-1.4.0/tinycss2/__init__.py").read_text()
        assert (work / "tinycss2-1.4.0/tests/test_minify.py").read_text() == NEW_TEST
        events = server.events(sandbox=name)
        assert {event["actor"] for event in events} - {"gate", "supervisor"} == {"token:laptop"}
        assert [event["type"] for event in events].count("sandbox.created") == 1
        assert {event["host"] for event in events if event["type"] == "egress.allowed"} == {"pypi.test"}
        assert not server.objects(sandbox=name)
