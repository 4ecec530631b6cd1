"""A command beside a sandbox's agent."""

import concurrent.futures
import hashlib
import json
import random

import pytest

from stockade.errors import NotFound
from tests.support import cluster
from tests.support.commands import PATHS, Commands, client, last_finished, nap, site_for, sleepers, small_image
from tests.support.site import docker, eventually

pytestmark = pytest.mark.docker
on_both_paths = pytest.mark.parametrize("box", PATHS, indirect=True)
AGENT = nap()


@pytest.fixture(scope="module")
def box(request, tmp_path_factory):
    """The paths differ only in when the shim is started, so most tests take one."""
    path = getattr(request, "param", "warm")
    with site_for(path, tmp_path_factory.mktemp("home")) as site:
        row = site.create(
            command=["sleep", f"9{AGENT}"], limits={"memory": "128m", "pids": None if cluster.API_ADDRESS else 48}
        )
        yield Commands(site, path, row["name"])


def another(box, **spec):
    return Commands(box.site, box.path, box.site.create(**spec)["name"])


@on_both_paths
def test_it_takes_env_cwd_and_stdin(box):
    data = random.Random(2).randbytes(2 << 20)
    result = box.sh('pwd; id -u; echo "$A" >&2; sha256sum; exit 124', env={"A": "b\nc"}, cwd="/tmp", stdin=data)
    assert result.stdout.split() == ["/tmp", "1000", hashlib.sha256(data).hexdigest(), "-"]
    assert (result.stderr, result.outcome, result.exit_code) == ("b\nc\n", "exited", 124)
    assert box.sh("pwd; echo $A; cat").stdout == "/data\n\n"


@pytest.mark.parametrize("tty", [False, True])
def test_a_missing_folder_is_an_error_and_a_missing_program_is_127(box, tty):
    result = box("pwd", cwd="/nowhere", tty=tty)
    assert (result.outcome, result.stdout) == ("error", "")
    assert "cwd" in result.reason
    assert box("no-such-program", tty=tty).exit_code == 127


@on_both_paths
def test_the_timeout_ends_the_whole_tree_and_spares_the_rest(box):
    doomed, spared = nap(), nap()
    box.sh(f"sleep {spared} >/dev/null 2>&1 &")
    with client("exec", box.sandbox, "--", "sleep", spared) as other:
        eventually(lambda: len(sleepers(spared)) == 2)
        script = (
            f"trap '' TERM; echo so far; (setsid sleep {doomed} &); (setsid env -i sleep {doomed} &); sleep {doomed}"
        )
        result = box.sh(script, timeout=2)
        assert (result.outcome, result.exit_code, result.stdout, result.warning) == ("timed_out", 124, "so far\n", None)
        assert (len(sleepers(doomed)), len(sleepers(spared)), len(sleepers(f"9{AGENT}"))) == (0, 2, 1)
        assert other.poll() is None
    eventually(lambda: len(sleepers(spared)) == 1, what="a command without a timeout ends with its caller")
    eventually(lambda: "caller left" in last_finished(box.site).get("reason", ""))
    sleepers(spared)[0].kill()


def test_the_timeout_holds_at_the_pid_limit(box):
    long = nap()
    filler = (
        "import os, time\nfor _ in range(400):\n"
        f"    try: os.fork() or (os.setsid(), os.execvp('sleep', ['sleep', '{long}']))\n"
        "    except OSError: print('full', flush=True); time.sleep(0.5)"
    )
    result = box("python3", "-c", filler, timeout=3)
    assert (result.outcome, result.warning, result.stdout[:4]) == ("timed_out", None, "full")
    assert not sleepers(long)
    assert box.site.exec(box.sandbox, "true").exit_code == 0


def test_a_background_job_does_not_hold_up_the_call_and_can_go_on_writing(box):
    job = "until [ -e /tmp/go ]; do sleep 0.2; done; sleep 3; echo a; echo b >&2; sleep 0.2; echo c; touch /tmp/alive"
    assert box.sh(f"({job}) & echo started").stdout == "started\n"
    box("touch", "/tmp/go")
    eventually(lambda: box("test", "-e", "/tmp/alive").exit_code == 0)
    shims = "ps -e -o args | grep -c '[_]stockade_script'"
    eventually(lambda: int(box.sh(shims).stdout) <= 2, what="the job's shim ends with it")


def test_a_command_that_stops_its_shim_ends_at_the_timeout(box):
    result = box.sh("echo $PPID; kill -STOP $PPID", timeout=1)
    assert result.outcome == "timed_out"
    eventually(lambda: box("test", "-e", f"/proc/{result.stdout.strip()}").exit_code == 1)


@pytest.mark.docker_only
def test_a_waiting_shim_that_was_stopped_is_replaced(box):
    box.prepare()
    row = box.site.row(box.sandbox)
    docker("exec", row["container"], "pkill", "-STOP", "-f", "_stockade_script", check=False)
    assert box.site.exec(box.sandbox, "sh", "-c", "echo once >> /tmp/count; cat /tmp/count").stdout == "once\n"
    assert last_finished(box.site)["pool"] == "miss"
    docker("exec", row["container"], "pkill", "-CONT", "-f", "_stockade_script", check=False)


def test_a_command_that_kills_its_shim_does_not_run_on(box):
    long = nap()
    assert box.sh(f"kill -9 $PPID; sleep {long}").exit_code == 137
    assert not sleepers(long)


@on_both_paths
def test_a_memory_kill_is_reported_once(box):
    assert box("python3", "-c", "x = b'x' * (400 << 20)").outcome == "out_of_memory"
    assert box.sh("exit 137").outcome == "exited"


@on_both_paths
def test_a_terminal_has_its_size_from_the_start_and_outlasts_its_input(box):
    result = box.sh("stty size; test -t 0 && test -t 2; exit 5", tty=True, size=[31, 101])
    assert (result.stdout, result.exit_code) == ("31 101\r\n", 5)
    assert box.sh("wc -c; sleep 0.3; echo late", tty=True, stdin=b"abc").stdout == "abc3\r\nlate\r\n"


def test_a_terminals_timeout_ends_its_jobs(box):
    long = nap()
    assert box.sh(f"set -m; (setsid sleep {long} &); sleep {long}", tty=True, timeout=1).outcome == "timed_out"
    assert not sleepers(long)


def test_commands_at_once_keep_their_output_apart(box):
    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        results = threads.map(lambda n: box.site.exec(box.sandbox, "echo", str(n)).stdout, range(9))
        assert list(results) == [f"{n}\n" for n in range(9)]


def test_a_mebibyte_of_arguments_is_admitted(box):
    words = ["x" * 1023] * 1024
    assert box.site.exec(box.sandbox, "sh", "-c", 'echo "$@" | wc -c', "sh", *words).stdout == f"{1 << 20}\n"


def test_the_policy_judges_execs_and_reloads(box):
    site = box.site
    site.home.policy.write_text("rules: [{id: ask, command: [mkdir], verdict: approve, reason: Ask.}]")
    try:
        assert site.exec(box.sandbox, "mkfs.ext4", "/dev/no-such-disk").outcome == "blocked"
        asked = site.exec(box.sandbox, "mkdir", "/tmp/approved")
        assert (asked.outcome, asked.exit_code) == ("approval_required", 126)
        token = site.call("POST", f"approvals/{asked.approval_id}/approve")["token"]
        assert site.run("mkdir", "/tmp/approved", approval=token).outcome == "approval_required"
        assert box("mkdir", "/tmp/approved", approval=token).exit_code == 0
        site.home.policy.write_text("rules: [")
        assert site.exec(box.sandbox, "mkdir", "/tmp/again").outcome == "approval_required"
    finally:
        site.home.policy.unlink()


def test_the_next_supervisor_ends_what_a_killed_one_left(box):
    long = nap()
    box.prepare()
    with client("exec", box.sandbox, "--json", "--", "sleep", long) as process:
        eventually(lambda: sleepers(long))
        box.site.kill()
        assert json.loads(process.communicate(timeout=60)[0])["outcome"] == "error"
    eventually(lambda: "supervisor ended" in last_finished(box.site).get("reason", ""))
    assert (len(sleepers(long)), len(sleepers(f"9{AGENT}"))) == (0, 1)


@on_both_paths
def test_a_dead_sandbox_is_an_error_and_not_a_failed_command(box):
    # Docker closes the exec's connection in some such deaths and leaves it open in others.
    for script in ("kill -9 -1; sleep 60", "kill -9 -1"):
        doomed = another(box)
        result = doomed.sh(script)
        assert (result.outcome, result.exit_code) == ("error", 125)
        assert "ended while the command ran" in result.reason
    eventually(lambda: box.site.row(doomed.sandbox)["state"] != "running")
    result = box.site.exec(doomed.sandbox, "true")
    assert (result.outcome, result.exit_code) == ("error", 125)
    assert "stockade start" in result.reason
    with pytest.raises(NotFound):
        box.site.exec("no-such-sandbox", "true")


@pytest.mark.parametrize(
    ("ending", "tty"),
    [*(pytest.param("kill", tty, marks=pytest.mark.docker_only) for tty in (False, True)), ("stop", False)],
)
def test_a_sandbox_that_is_ended_under_a_command_is_an_error(box, ending, tty):
    doomed, long = another(box), nap()
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        call = thread.submit(doomed, "sleep", long, tty=tty, timeout=60)
        eventually(lambda: sleepers(long))
        if ending == "kill":
            docker("kill", box.site.row(doomed.sandbox)["container"])
        else:
            assert box.site.cli("stop", doomed.sandbox).returncode == 0
        assert (call.result().outcome, call.result().exit_code) == ("error", 125)


def test_an_image_without_a_shell_has_runs_execs_and_timeouts(site):
    long = nap()
    with small_image(["bash", "cat", "setsid", "sleep", "tail"]) as image:
        name = site.create(image=image, command=["sleep", "600"])["name"]
        for send in (lambda *a, **k: site.run(*a, image=image, **k), lambda *a, **k: site.exec(name, *a, **k)):
            result = send("bash", "-c", "cat; echo $A; exit 3", stdin=b"in ", env={"A": "b"})
            assert (result.stdout, result.outcome, result.exit_code) == ("in b\n", "exited", 3)
            assert send("cat").exit_code == 0
            assert send("no-such-program").exit_code == 127
            assert send("bash", "-c", f"setsid sleep {long} & sleep {long}", timeout=1).outcome == "timed_out"
            assert not sleepers(long)
        assert site.run("tail", "/dev/zero", image=image, memory="64m").outcome == "out_of_memory"
        site.stop()
        docker("rm", "-f", *site.objects(), check=False)
