"""Runs under gVisor, on an engine that the tests start."""

import json
import shutil

import pytest

import stockade
from tests.support import quick_engine
from tests.support.commands import Commands, site_for
from tests.support.needs import need
from tests.support.second_engine import second_engine
from tests.support.site import Site, docker, eventually

pytestmark = [pytest.mark.docker, pytest.mark.host_engine]


@pytest.fixture(scope="module")
def engine_url(tmp_path_factory):
    need(shutil.which("runsc"), "runsc")
    if quick_engine.url():
        yield quick_engine.url()
        return
    with Site(tmp_path_factory.mktemp("home"), {"pool": {"size": 0}}) as site:
        site.run("true")
    with second_engine() as made:
        yield made.url


def test_an_engine_without_gvisor_refuses_instead_of_using_runc(site):
    need("runsc" not in json.loads(docker("info", "--format={{json .Runtimes}}")), "an engine without runsc")
    result = site.run("echo", "ran", runtime="runsc")
    assert (result.outcome, result.stdout) == ("error", "")
    assert "no runsc runtime" in result.reason


def test_a_run_keeps_its_promises_under_gvisor(engine_url, tmp_path, tmp_path_factory):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".env").write_text("secret")
    with site_for("warm", tmp_path_factory.mktemp("home"), DOCKER_HOST=engine_url) as site:
        run = Commands(site, "warm")
        script = "dmesg | grep -om1 gVisor; cat - .env; touch made .git/hook; exit 137"
        result = run.sh(script, runtime="runsc", workspace=tmp_path, stdin=b"in")
        assert (result.stdout, result.isolation, result.outcome) == ("gVisor\nin", "gvisor", "exited")
        assert ((tmp_path / "made").exists(), (tmp_path / ".git/hook").exists()) == (True, False)
        result = run.sh("echo so far; sleep 60", runtime="runsc", timeout=3)
        assert (result.outcome, result.stdout) == ("timed_out", "so far\n")
        result = site.run("python3", "-c", "x = b'x' * (900 << 20)", runtime="runsc", memory="200m")
        assert result.outcome == "out_of_memory"
        site.stop()
        eventually(lambda: not site.objects())


def test_a_run_that_loses_its_supervisor_is_still_known_as_gvisor(engine_url, tmp_path):
    with Site(tmp_path, {"pool": {"size": 0}}, DOCKER_HOST=engine_url) as site:
        result = stockade.run(["sh", "-c", "echo began; sleep 60"], runtime="runsc", on_stdout=lambda _: site.kill())
        assert (result.outcome, result.isolation) == ("error", "gvisor")
        [recovered] = eventually(lambda: site.events("run.finished"))
        assert (recovered["isolation"], "supervisor ended" in recovered["reason"]) == ("gvisor", True)
