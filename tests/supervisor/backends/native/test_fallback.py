"""Runs without Docker, under the real bubblewrap and on the bare host."""

import json
import os
import shutil
from pathlib import Path
from unittest import mock
from urllib.request import ProxyHandler, build_opener

import pytest

from stockade.errors import Unavailable
from stockade.plan.run import Workplace
from stockade.spec.run import RunSpec
from stockade_supervisor.backends.base import Run
from stockade_supervisor.backends.native.fallbacks import BubblewrapRunner
from stockade_supervisor.backends.native.launcher import Launcher
from stockade_supervisor.backends.progress import Progress
from stockade_supervisor.workspaces.survey import Workspaces
from tests.support.commands import client, last_finished, nap, sleepers
from tests.support.needs import need
from tests.support.site import Site, eventually

pytestmark = pytest.mark.slow
both = pytest.mark.parametrize("fallback", ["bubblewrap", "host"])


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    need(shutil.which("bwrap"), "bubblewrap")
    folder = tmp_path_factory.mktemp("home")
    with Site(folder, DOCKER_HOST=f"unix://{folder}/no-engine.sock") as site:
        yield site


def test_bubblewrap_isolates_and_says_what_is_lost(home, tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".env").write_text("secret")
    script = (
        "whoami; pwd; cat .env; tail -n +3 /proc/net/dev | cut -d: -f1; touch made;"
        f"for f in /usr /etc .git; do test -w $f && echo $f; done; ls -d {Path.home()} {home.home.path} /etc/shadow;"
        "readlink /proc/self/ns/pid /proc/self/ns/net /proc/self/ns/ipc /proc/self/ns/user >&2"
    )
    result = home.run("sh", "-c", script, workspace=tmp_path)
    assert result.stdout.split() == ["agent", "/workspace", "lo"]
    for kind in ("pid", "net", "ipc", "user"):
        assert f"{kind}:[" in result.stderr
        assert os.readlink(f"/proc/self/ns/{kind}") not in result.stderr
    assert (result.isolation, result.sandboxed, (tmp_path / "made").exists()) == ("bubblewrap", True, True)
    assert "the host's programs instead of the image" in result.warning
    assert home.events("run.fallback")[-1]["isolation"] == "bubblewrap"


def test_bubblewrap_has_the_limits_and_the_filter_that_the_host_allows(home):
    need(os.geteuid() == 0, "root, to make cgroups")
    result = home.run("python3", "-c", "x = b'x' * (300 << 20)", memory="64m")
    assert (result.outcome, result.isolation, "without" in result.warning) == ("out_of_memory", "bubblewrap", False)
    result = home.run("sh", "-c", "grep Seccomp: /proc/self/status; unshare -U true || echo refused", pids=20)
    assert result.stdout.split() == ["Seccomp:", "2", "refused"]
    result = home.run("sh", "-c", "for i in $(seq 60); do sleep 60 & echo $i; done", pids=20)
    assert 10 < len(result.stdout.split()) < 20


async def test_a_run_that_was_promised_limits_does_not_start_without_them_because_another_run_does(home):
    launcher = mock.create_autospec(Launcher, instance=True)
    launcher.require.side_effect = [None, Unavailable("No cgroups.")]
    launcher.launch.side_effect = Unavailable("No cgroups.")
    runner = BubblewrapRunner(Workspaces(home.home, mock.Mock()), launcher)
    first, second = runs = [Run(RunSpec(argv=["true"]), Workplace(), mock.Mock(), Progress()) for _ in range(2)]
    for run in runs:
        await runner.check_ready(run)
    assert (first.lost, second.lost) == ((), ("the memory, CPU and PID limits",))
    with pytest.raises(Unavailable, match="No cgroups"):
        async with runner.start(first):
            pass


def test_the_bare_host_says_so_once_on_stderr_and_in_the_result(home, tmp_path):
    done = home.cli("run", "--fallback", "host", "-w", tmp_path, "--json", "--", "pwd")
    result = json.loads(done.stdout)
    assert (result["stdout"], result["sandboxed"], result["isolation"]) == (f"{tmp_path}\n", False, "none")
    assert (done.stderr.count("UNSANDBOXED"), result["warning"].count("UNSANDBOXED")) == (1, 1)
    assert home.events("run.fallback")[-1]["isolation"] == "none"
    count = sum(event["isolation"] == "none" for event in home.events("run.fallback"))
    with build_opener(ProxyHandler({})).open(home.call("GET", "status")["metrics_url"]) as metrics:
        assert f'stockade_fallbacks_total{{isolation="none"}} {count}'.encode() in metrics.read()


@both
def test_streams_codes_and_variables(home, fallback):
    script = "wc -c; echo $A $STOCKADE_HOME >&2; head -c 300000 /dev/zero; exit 124"
    result = home.run("sh", "-c", script, stdin=b"x" * 500_000, env={"A": "b"}, max_output="200k", fallback=fallback)
    assert (result.stdout[:7], len(result.stdout), result.stderr) == ("500000\n", 200 << 10, "b\n")
    assert (result.outcome, result.exit_code, result.truncated) == ("exited", 124, True)
    assert home.run("cat", fallback=fallback).exit_code == 0
    assert home.run("no-such-program", fallback=fallback).exit_code == 127


@both
def test_no_process_outlives_the_timeout_or_the_command(home, fallback):
    long = nap()
    script = f"echo so far; (setsid env -i sleep {long} &); (ulimit -m 9; sleep {long} &); sleep "
    result = home.run("sh", "-c", script + long, timeout=1, fallback=fallback)
    assert (result.outcome, result.stdout) == ("timed_out", "so far\n")
    eventually(lambda: not sleepers(long))
    assert home.run("sh", "-c", script + "0.2", fallback=fallback).exit_code == 0
    eventually(lambda: not sleepers(long))


@both
def test_nothing_is_left_after_a_killed_supervisor(home, fallback):
    long = nap()
    with client("run", "--fallback", fallback, "--", "sleep", long):
        eventually(lambda: sleepers(long))
        home.kill()
    eventually(lambda: "supervisor ended" in last_finished(home).get("reason", "") and not sleepers(long))


@pytest.mark.parametrize(
    "spec",
    [
        *({"image": "node"}, {"runtime": "runsc"}, {"runtime": "native"}, {"allow": ["a.test"]}),
        *({"read_only": True, "profile": "root"}, {"tmp": {"size": "1m"}}),
        *({"fallback": "none"}, {"fallback": "host", "read_only": True}),
    ],
)
def test_what_a_fallback_cannot_give_is_refused(home, tmp_path, spec):
    result = home.run("touch", "made", workspace=tmp_path, **spec)
    assert (result.outcome, result.exit_code, os.listdir(tmp_path)) == ("error", 125, [])
    assert list(spec)[-1] in result.reason


@both
def test_the_operator_can_forbid_either_kind(engineless, fallback):
    (other,) = {"bubblewrap", "host"} - {fallback}
    engineless.configure(fallbacks=[other], ceilings={"memory": "256m"})
    assert "forbidden" in engineless.run("true", fallback=fallback).reason
    assert not engineless.events("run.fallback")
    assert engineless.run("true", fallback=other).exit_code == 0
