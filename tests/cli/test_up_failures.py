"""A refused, failed or interrupted `up` says why in one line, and leaves nothing that `down` cannot remove."""

import json
import os
import signal
import socket
import subprocess

import pytest

from tests.support.deployments import leftovers, up
from tests.support.site import STOCKADE, eventually, unique


def refusal(site, *arguments):
    done = site.cli(*arguments)
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    return line


@pytest.mark.slow
def test_no_engine(engineless):
    assert "Docker" in refusal(engineless, "up", "demo")


def test_a_bad_spec_needs_no_supervisor(site, tmp_path):
    (tmp_path / "spec.yaml").write_text("ttl: soon\nlimits: {memroy: 1g}\n")
    done = site.cli("up", "demo", "-f", tmp_path / "spec.yaml")
    assert done.returncode == 1 and "ttl:" in done.stderr and "limits.memroy:" in done.stderr
    assert site.supervisor() is None


@pytest.mark.docker
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--image", "stockade-test/absent:1"], "docker load"),
        (["--memory", "4000g"], "memory"),
        (["--mount", "/:/opt/host"], "mount"),
        (["--port", "{taken}:80"], "is taken by another program"),
        (["--", "echo", ""], "no empty argument"),
    ],
)
def test_refusals_come_before_anything_is_created(shared, flags, expected):
    name = unique()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        flags = [flag.format(taken=listener.getsockname()[1]) for flag in flags]
        assert expected in refusal(shared, "up", name, *flags)
    assert leftovers(shared, sandbox=name) + shared.objects("volume", sandbox=name) == []


@pytest.mark.docker
def test_a_name_that_a_users_stack_owns_is_left_to_it(shared):
    name = unique()
    shared.call("PUT", f"claims/{name}", {"owner": "pulumi:theirs/prod"})
    assert "theirs/prod" in refusal(shared, "up", name)
    assert "pulumi destroy" in refusal(shared, "down", name, "--purge")
    assert shared.call("GET", f"claims/{name}")["owner"] == "pulumi:theirs/prod"


@pytest.mark.docker
def test_down_goes_on_past_an_unknown_name(shared):
    name = shared.create()["name"]
    done = shared.cli("down", "mistyped", name, "--json")
    assert done.returncode == 1 and "no sandbox named mistyped" in done.stderr
    assert json.loads(done.stdout) == [{"name": name, "removed": True, "purged": True}]


@pytest.mark.docker
@pytest.mark.parametrize("fault", ["build", "start"])
def test_a_first_up_that_fails_clears_up(shared, tmp_path, fault):
    name = unique()
    (tmp_path / "Dockerfile").write_text("FROM stockade/agent\nCOPY no-such-file /\n")
    done = shared.cli("up", name, *(["--build", tmp_path] if fault == "build" else ["--", "no-such-file"]))
    last = done.stderr.splitlines()[-1]
    assert done.returncode == 1 and last.startswith("stockade: ") and "no-such-file" in last
    assert "Traceback" not in done.stderr
    assert leftovers(shared, sandbox=name) == []
    assert shared.cli("down", name, "--purge").returncode == 0


@pytest.mark.docker
@pytest.mark.parametrize(
    ("how", "group", "then"),
    [(signal.SIGKILL, True, "up"), (signal.SIGKILL, False, "down"), (signal.SIGINT, True, "down")],
)
def test_an_interrupted_up(shared, how, group, then):
    name = unique()
    with subprocess.Popen(
        [STOCKADE, "up", name],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as first:
        # The provider waits after it has made a network, so the state does not know of this one yet.
        eventually(lambda: shared.objects("network", sandbox=name))
        (os.killpg if group else os.kill)(first.pid, how)
        said = first.communicate()[1]
    if how == signal.SIGINT:
        assert f"stockade down {name}" in said.splitlines()[-1] and "Traceback" not in said
    if then == "up":
        assert up(shared, name)["state"] == "running"
        # Damaged state must not keep a sandbox alive either.
        [state] = shared.home.pulumi.glob(f"state/.pulumi/stacks/*/{name}.json")
        state.write_text("{")
    shared.cli("down", name, "--purge", check=True)
    assert leftovers(shared, sandbox=name) + shared.objects("volume", sandbox=name) == []


@pytest.mark.docker
def test_an_agent_that_fails_at_once_fails_each_up_and_stays_until_an_up_that_nothing_disturbs(shared):
    name = unique()
    for arguments in (["up", name, "--", "sh", "-c", "echo last words; exit 3"],) * 2 + (["exec", name, "true"],):
        done = shared.cli(*arguments)
        assert (bool(done.returncode), "running" in done.stdout) == (True, False)
        assert "exit code 3" in done.stderr and "last words" in done.stderr
    assert shared.cli("logs", name).stdout == "last words\n"

    with subprocess.Popen([STOCKADE, "up", name], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as mending:
        mending.stderr.readline()
        mending.send_signal(signal.SIGSTOP)
        try:
            assert "Wait for it" in refusal(shared, "down", name)
        finally:
            mending.send_signal(signal.SIGCONT)
        said = mending.communicate()[0]
    assert (mending.returncode, f"{name} is running" in said) == (0, True)
