"""Sandboxes that the code of 0.1.0 started run on under today's supervisor, and keep their data."""

import contextlib
import re
import time
import urllib.request
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
import yaml

from tests.support.certificates import Authority
from tests.support.deployments import life, remove_built_images, up
from tests.support.lab import lab
from tests.support.origin import Origin
from tests.support.release import Release
from tests.support.site import Site, eventually, unique

pytestmark = pytest.mark.docker

MORE = timedelta(minutes=5)
KEY = "key-from-before-the-upgrade"
DOCKERFILE = "FROM {}\nWORKDIR /app\nRUN mkdir /cache && echo built | tee job /cache/seed\nVOLUME /cache\n"
CREATE = "import sys, stockade; stockade.Sandbox.create(name=sys.argv[1], ttl='30m').write_file('note', 'kept')"


def write_project(folder, base, egress):
    (folder / "Dockerfile").write_text(DOCKERFILE.format(base))
    route = {"upstream": "https://api.test/v1", "header": "X-Key: {secret}", "secret_env": "KEY", "url_env": "API_URL"}
    spec = {"build": ".", "ttl": "30m", "egress": egress, "credentials": [route]}
    spec["mounts"] = [f"{egress['extra_ca']}:/opt/ca.pem"]
    (folder / "sandbox.yaml").write_text(yaml.safe_dump(spec))
    return folder / "sandbox.yaml"


def lives(site, name):
    """Changes when the agent or its gate is replaced or restarted, or the deadline moves."""
    row = site.row(name)
    return life(row), life(row | {"container": row["gate"]})


def await_sweeps(site):
    def last_sweep():
        with urllib.request.urlopen(site.call("GET", "status")["metrics_url"]) as reply:
            return float(re.search(rb"^stockade_last_reconcile_timestamp_seconds (.+)", reply.read(), re.M)[1])

    # The first may have begun already.
    for _ in range(2):
        since = time.time()
        eventually(lambda since=since: last_sweep() > since, 60)


def assert_works(world, names):
    site = world.site
    for name in names:
        assert site.exec(name, "sh", "-c", "cat /data/note; id -u").stdout == "kept1000\n"
        site.cli("verify", name, check=True)
    world.origin.requests.clear()
    script = 'curl -fsS "$API_URL/models" && curl -fsS --cacert /opt/ca.pem https://origin.test/ && cat job'
    result = site.exec(world.names[0], "sh", "-c", script)
    assert (result.stdout, result.stderr) == ("hellohellobuilt\n", "")
    assert [(seen.target, seen.values("X-Key")) for seen in world.origin.requests] == [("/v1/models", [KEY]), ("/", [])]
    await_sweeps(site)
    assert [event for event in site.events() if event["type"].startswith("drift.")] == []


@pytest.fixture
def world(tmp_path_factory):
    """The release has started two sandboxes, and today's supervisor has taken over."""
    home, code, project, trust = map(tmp_path_factory.mktemp, ("home", "release", "project", "trust"))
    authority, names = Authority(trust), (unique("up"), unique("sdk"))
    with contextlib.ExitStack() as cleanup:
        site = Site(home, {"sweep_interval": "1s", "pool": None}, KEY=KEY)
        cleanup.callback(remove_built_images, site)
        cleanup.enter_context(site)
        base = site.call("POST", "images", {"prepare": True})["agent_reference"]
        site.stop()
        site.put_journal(None)
        (site.home.path / "journal.mark").unlink(missing_ok=True)
        release = Release(code, base)
        cleanup.callback(release.remove_images)
        network = cleanup.enter_context(lab())
        tls = authority.server_context("api.test", "origin.test")
        origin = cleanup.enter_context(Origin(network.address, 443, tls))
        egress = network.egress(("api.test", 443), ("origin.test", 443)) | {"extra_ca": str(authority.path)}
        file = write_project(project, f"{release.repository}-agent", egress)

        release.python("-m", "stockade_cli", "up", names[0], "-f", file)
        release.python("-m", "stockade_cli", "exec", names[0], "--", "sh", "-c", "printf kept > /data/note")
        release.python("-c", CREATE, names[1])
        assert str(code) in site.supervisor().environ()["PYTHONPATH"]
        before = {name: lives(site, name) for name in names}
        site.stop()
        await_sweeps(site)
        assert str(code) not in site.supervisor().environ().get("PYTHONPATH", "")
        yield SimpleNamespace(site=site, names=names, before=before, origin=origin, file=file)


def test_sandboxes_run_on_through_the_upgrade_and_the_next_up_keeps_the_data(world):
    site, built = world.site, world.names[0]
    assert_works(world, world.names)
    assert {name: lives(site, name) for name in world.names} == world.before
    assert site.exec(built, "touch", "/app/new").exit_code == 1

    for name in world.names:
        deadline = site.row(name)["expires_at"]
        for command in (("extend", name, "5m"), ("stop", name), ("start", name)):
            site.cli(*command, check=True)
        assert datetime.fromisoformat(site.row(name)["expires_at"]) - datetime.fromisoformat(deadline) == MORE
        assert life(site.row(name))[0] == world.before[name][0][0]
    assert_works(world, world.names)

    deadline = site.row(built)["expires_at"]
    assert up(site, built, "-f", world.file)["expires_at"] == deadline
    assert_works(world, [built])
    script = "touch /app/new /cache/new /var/tmp/new ~/new && cat /cache/seed && echo $API_URL"
    assert site.exec(built, "sh", "-c", script).stdout == "built\nhttp://gate.stockade.internal:3129/api_url\n"
