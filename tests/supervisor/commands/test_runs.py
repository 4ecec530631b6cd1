"""A run on the real engine, and under the native runner: its container, output, outcomes and ending."""

import base64
import hashlib
import json
import random
import signal
import subprocess

import psutil
import pytest

from tests.support.commands import (
    PATHS,
    RUNTIMES,
    Commands,
    client,
    last_finished,
    nap,
    site_for,
    sleepers,
    small_image,
)
from tests.support.site import docker, eventually, inspect

pytestmark = pytest.mark.docker
on_both_paths = pytest.mark.parametrize("run", PATHS, indirect=True)
HOG = "python3 -c 'x = b\"x\" * (300 << 20)'"


@pytest.fixture(scope="module", params=RUNTIMES)
def runtime(request):
    return request.param


@pytest.fixture(scope="module")
def run(request, runtime, tmp_path_factory):
    """The paths differ only in when the container is made, so most tests take one."""
    path = getattr(request, "param", "cold")
    with site_for(path, tmp_path_factory.mktemp("home"), runtime) as site:
        yield Commands(site, path)


def container_of(site, process):
    with open(f"/proc/{process.pid}/cgroup") as file:
        groups = file.read()
    return next(seen for name in site.objects(role="run") if (seen := inspect(name)) and seen["Id"] in groups)


@on_both_paths
def test_arguments_and_variables_arrive_untouched_by_any_shell(run):
    words = ["$(id)", "a b", "", "'\"\\", "*", "two\nlines\n", "; exit 3", "é☃", "-n"]
    show = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"
    argv, env = json.loads(run("python3", "-c", show, *words, env={"ODD": "$HOME\n'"}).stdout)
    assert argv == words
    assert env["ODD"] == "$HOME\n'"
    thread_counts = {name for name in env if name.endswith(("_THREADS", "PROCS", "_CPU_COUNT", "_WORKERS"))}
    assert {env[name] for name in thread_counts} == {"1"}
    assert set(env) - thread_counts == {"ODD", "HOME", "USER", "LOGNAME", "EMAIL", "PATH", "LANG", "HOSTNAME", "PWD"}


@on_both_paths
@pytest.mark.docker_only
def test_the_container_is_hardened_and_has_no_network(run, runtime):
    result = run.sh(
        "id -u; pwd; ls -A; ls /sys/class/net; grep -E '^(CapEff|CapBnd|NoNewPrivs|Seccomp):' /proc/self/status;"
        "touch /tmp/a ~/a a && ! touch /etc/a"
    )
    none = "0" * 16
    assert result.stdout.split() == [
        *("1000", "/workspace", "lo", "CapEff:", none, "CapBnd:", none),
        *("NoNewPrivs:", "1", "Seccomp:", "2"),
    ]
    assert (result.exit_code, result.isolation, result.sandboxed) == (0, runtime, True)
    # Nothing is left of that run, and no signal is ignored but the C library's own two, which make hands to an engine.
    ignored = run.sh("find /tmp ~ /workspace -mindepth 1; grep SigIgn /proc/self/status").stdout
    assert int(ignored.removeprefix("SigIgn:"), 16) & ~(0b11 << 31) == 0


@pytest.mark.parametrize(
    ("script", "code", "name"),
    [
        ("exit 124", 124, None),
        ("exit 137", 137, None),
        ("kill -9 $$", 137, "SIGKILL"),
        ("exec no-such-program", 127, None),
        ("kill -9 1; kill -STOP 1; kill -TERM 1; kill -INT 1; exit 7", 7, None),
        pytest.param(
            "kill -9 -1; kill -9 1; kill -STOP 1; kill -TERM 1; exit 7", 7, None, marks=pytest.mark.docker_only
        ),
    ],
)
def test_a_commands_own_ending_is_no_timeout_and_no_memory_kill(run, script, code, name):
    result = run.sh(script)
    assert (result.outcome, result.exit_code, result.signal, result.timed_out) == ("exited", code, name, False)


def test_a_program_is_found_and_started_as_a_shell_would(run):
    for argv, code in ((["no-such-program"], 127), (["/no/such"], 127), (["/etc/passwd"], 126), (["/tmp"], 126)):
        result = run(*argv)
        assert (result.outcome, result.exit_code, argv[0] in result.stderr) == ("exited", code, True)
    assert run("true", env={"PATH": "/nowhere"}).exit_code == 127


def test_the_longest_command_arrives_whole(run):
    words = ["x" * 100_000] * 12
    assert run.site.run("sh", "-c", 'printf %s "$*" | wc -c', "sh", *words).stdout.strip() == "1200011"


@on_both_paths
def test_memory_kills_are_told_from_the_kernels_count(run):
    result = run.sh(f"exec {HOG}", memory="64m")
    assert (result.outcome, result.exit_code, result.signal) == ("out_of_memory", 137, "SIGKILL")
    result = run.sh(f"{HOG}; exit 0", memory="64m")
    assert (result.outcome, result.exit_code) == ("exited", 0)
    assert "memory limit" in result.warning


@pytest.mark.docker_only
def test_the_pid_limit_holds(run):
    result = run.sh("for i in $(seq 60); do sleep 60 & echo $i; done", pids=20)
    assert 10 < len(result.stdout.split()) < 20
    assert result.outcome == "exited"


@on_both_paths
def test_the_timeout_ends_the_whole_tree_and_keeps_the_output(run):
    long = nap()
    script = f"trap '' TERM; printf so; printf far >&2; setsid sleep {long} & env -i sleep {long} & sleep {long}"
    result = run.sh(script, timeout=2)
    assert (result.outcome, result.exit_code, result.timed_out) == ("timed_out", 124, True)
    assert (result.stdout, result.stderr) == ("so", "far")
    assert not sleepers(long)


def test_a_background_job_neither_holds_up_the_result_nor_outlives_it(run):
    long = nap()
    assert run.sh(f"sleep {long} & sleep 0.1; echo done").stdout == "done\n"
    eventually(lambda: not sleepers(long))


def test_output_is_capped_for_each_stream_and_the_exit_code_kept(run):
    result = run.sh("head -c 12000000 /dev/zero; echo whole >&2; exit 3")
    assert (len(result.stdout), result.stderr, result.truncated, result.exit_code) == (10 << 20, "whole\n", True, 3)
    assert not run("head", "-c", "1024", "/dev/zero", max_output="1k").truncated


def test_stdin_is_closed_unless_given_and_its_end_is_passed_on(run):
    assert run("wc", "-c").stdout == "0\n"
    data = random.Random(1).randbytes(3 << 20)
    assert run("sha256sum", stdin=data).stdout.split()[0] == hashlib.sha256(data).hexdigest()
    assert run("head", "-c", "2", stdin=b"ab" + data).stdout == "ab"


@on_both_paths
def test_output_is_bytes_and_streams_as_it_comes(run):
    data = bytes(range(256)) + b"\x01"
    run.prepare()
    script = f"echo {base64.b64encode(data).decode()} | base64 -d; echo; read line; echo $line >&2"
    with client("run", "-i", "--", "sh", "-c", script, stdin=subprocess.PIPE) as process:
        assert process.stdout.read(len(data)) == data
        process.stdin.write(b"back\n")
        process.stdin.close()
        assert (process.stderr.read(), process.wait(60)) == (b"back\n", 0)
    run.check_path()


@pytest.mark.parametrize(
    ("run", "reader"),
    [("warm", "cat >/dev/null"), ("cold", "sleep 1; while [ $(head -c 1000000 | wc -c) != 0 ]; do sleep 0.02; done")],
    ids=["fast", "slow"],
    indirect=["run"],
)
def test_endless_output_leaves_memory_flat(run, reader):
    run.sh("head -c 12000000 /dev/zero")
    run.prepare()
    supervisor, samples = run.site.supervisor(), []
    with (
        subprocess.Popen(["sh", "-c", reader], stdin=subprocess.PIPE) as reading,
        client("run", "--timeout", "2", "--max-output", "1g", "--", "yes", stdout=reading.stdin) as process,
    ):

        def sample():
            samples.append((supervisor.memory_info().rss, psutil.Process(process.pid).memory_info().rss))
            return process.poll() is not None

        eventually(sample, 60)
    assert process.returncode == 124
    assert max(rss for rss, _ in samples) - samples[0][0] < 8 << 20
    assert max(rss for _, rss in samples) < 48 << 20
    run.check_path()


def test_the_timeout_holds_when_the_caller_is_killed(run):
    long = nap()
    run.prepare()
    before = len(run.site.events("run.finished"))
    with client("run", "--timeout", "3", "--", "sleep", long):
        eventually(lambda: sleepers(long))
    eventually(lambda: len(run.site.events("run.finished")) > before)
    assert last_finished(run.site)["outcome"] == "timed_out"
    assert not sleepers(long)
    run.check_path()


@pytest.mark.docker_only
def test_ctrl_c_cancels_the_run(run, runtime):
    long = nap()
    run.prepare()
    with client("run", "--timeout", "150", "--", "sleep", long) as process:
        sleeper = eventually(lambda: sleepers(long))[0]
        name = runtime == "docker" and container_of(run.site, sleeper)["Name"]
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    eventually(lambda: "cancelled" in last_finished(run.site).get("reason", "") and not (name and inspect(name)))
    assert not sleepers(long)
    run.check_path()


@pytest.mark.docker_only
def test_a_container_killed_from_outside_is_not_the_commands_failure(run, runtime):
    long = nap()
    run.prepare()
    with client("run", "--json", "--", "sleep", long) as process:
        sleeper = eventually(lambda: sleepers(long))[0]
        docker("kill", container_of(run.site, sleeper)["Id"]) if runtime == "docker" else sleeper.parent().kill()
        result = json.loads(process.communicate(timeout=60)[0])
    assert (result["outcome"], result["exit_code"]) == ("error", 125)
    run.check_path()


@pytest.mark.docker_only
def test_an_images_entrypoint_is_skipped_and_its_volumes_are_not_made(run, runtime):
    long, changes = nap(), ('ENTRYPOINT ["false"]', "VOLUME /var/cache/x /workspace /tmp")
    with small_image(["sh", "true", "false", "touch", "sleep"], *changes) as image:
        run.prepare(image=image)
        with client("run", "--image", image, "--", "sh", "-c", f"touch /var/cache/x/a && sleep {long}"):
            sleeper = eventually(lambda: sleepers(long))[0]
            if runtime == "docker":
                assert {mount["Type"] for mount in container_of(run.site, sleeper)["Mounts"]} == {"bind"}
            sleeper.kill()
        eventually(lambda: last_finished(run.site)["exit_code"] == 137)
        run.check_path()
        run("true")


@pytest.mark.parametrize(("run", "flags"), [("warm", ()), ("cold", ("-i",))], indirect=["run"])
def test_nothing_is_left_of_a_run_whose_supervisor_was_killed(run, runtime, flags):
    site, long = run.site, nap()
    run.prepare()
    with client("run", *flags, "--timeout", "150", "--json", "--", "sleep", long, stdin=subprocess.PIPE) as process:
        eventually(lambda: sleepers(long))
        site.kill()
        result = json.loads(process.communicate(timeout=60)[0])
    assert (result["outcome"], result["exit_code"]) == ("error", 125)
    if not flags or runtime == "native":
        eventually(lambda: not sleepers(long), what="the run ends without any supervisor")
    eventually(lambda: "supervisor ended" in last_finished(site).get("reason", "") and not site.objects())
    assert last_finished(site)["argv"] == ["sleep", long]
    assert not sleepers(long)
