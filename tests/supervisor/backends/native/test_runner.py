"""What is particular to native runs: who gets one, what it refuses, and that nothing of it stays."""

import concurrent.futures
import json
import os
import signal

import pytest

from stockade.errors import Refused
from stockade.host.engine_address import resolve_engine
from tests.support.commands import client, last_finished, nap, settled, sleepers, small_image
from tests.support.images import image_with
from tests.support.outage import relay
from tests.support.prometheus import Scrape
from tests.support.site import Site, eventually
from tests.support.soak import Soak, cgroups_of, launcher_of

pytestmark = [pytest.mark.docker, pytest.mark.docker_only]


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("home"), {"runtime": "native"}) as site:
        yield site


def test_it_is_asked_for_by_name_or_made_the_default_and_says_so(native):
    done = native.cli("run", "--runtime", "native", "--json", "--", "true")
    assert [json.loads(done.stdout)[key] for key in ("isolation", "sandboxed", "warning")] == ["native", True, None]
    assert native.run("true").isolation == last_finished(native)["isolation"] == "native"
    assert native.objects() == []
    assert Scrape(native)("runs_total", outcome="exited", isolation="native") >= 2
    assert native.run("true", runtime="docker").isolation == "docker"


@pytest.mark.parametrize(
    ("spec", "reason"), [({"profile": "root"}, "only the strict profile"), ({"allow": ["a.test"]}, "no network")]
)
def test_what_it_cannot_give_is_refused_or_left_to_docker(native, spec, reason):
    result = native.run("true", runtime="native", **spec)
    assert (result.outcome, reason in result.reason) == ("error", True)
    result = native.run("true", **spec)
    assert (result.exit_code, result.isolation) == (0, "docker")


@pytest.mark.parametrize(
    ("spec", "reason"),
    [({"pids": 1}, "PID or memory limit"), ({"cpus": 999}, "CPUs"), ({"image": "absent.test/x"}, "not on this engine")],
)
def test_a_run_that_cannot_begin_is_an_error_with_the_cause(native, spec, reason):
    result = native.run("true", runtime="native", **spec)
    assert (result.outcome, result.exit_code, reason in result.reason) == ("error", 125, True), result


def test_the_operator_can_forbid_it(site):
    site.configure(runtimes=["docker"])
    with pytest.raises(Refused, match="`runtimes` in config"):
        site.run("true", runtime="native")


def test_the_cpu_limit_holds_and_does_not_hold_up_the_timeout(native):
    spin = "import time; e = time.time() + 2\nwhile time.time() < e: pass\nprint(time.process_time())"
    assert float(native.run("python3", "-c", spin, cpus=0.1).stdout) < 0.7
    long = nap()
    result = native.run("sh", "-c", f"for i in $(seq 20); do yes >/dev/null & done; sleep {long}", cpus=0.2, timeout=2)
    assert (result.outcome, result.warning, sleepers(long)) == ("timed_out", None, [])


def test_no_run_sees_anything_of_another(native):
    def visit(_):
        return native.run("sh", "-c", "ls -A /tmp /dev/shm ~; touch /tmp/used /dev/shm/used ~/used; echo $$").stdout

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert not any("used" in seen for seen in threads.map(visit, range(40)))


def test_the_first_process_gives_nothing_of_the_host_away(native, tmp_path):
    """In a workspace of the supervisor's own user, the command is that user."""
    script = "for name in exe root cwd fd/1 mem environ; do (: </proc/1/$name) 2>/dev/null && echo $name; done"
    assert native.run("sh", "-c", script, workspace=tmp_path).stdout == ""
    result = native.run(
        "sh", "-c", "chmod 666 /dev/null; touch /dev/new; echo 9 >/proc/sys/kernel/hostname", workspace=tmp_path
    )
    assert result.stderr.count("Read-only file system") == 3
    program = os.readlink(f"/proc/{launcher_of(native).pid}/exe")
    assert program.startswith("/memfd:")


def test_an_image_without_a_shell_runs_and_a_script_without_a_first_line_too(native, tmp_path):
    with small_image(["printenv"], "ENV V=mine") as image:
        assert native.run("printenv", "V", image=image).stdout == "mine\n"
    (script := tmp_path / "job").write_text("echo $1 >/dev/stdout")
    script.chmod(0o755)
    assert native.run("./job", "plain", workspace=tmp_path).stdout == "plain\n"


@pytest.mark.parametrize(
    "links",
    [
        "rm -r /etc/profile.d /home && ln -s {outside} /etc/profile.d && ln -s {outside} /home && ln -s {outside} /zz",
        "rm -r /etc/profile.d && ln -s /workspace /etc/profile.d && ln -s /workspace /zz",
        "rm -rf /workspace && mkdir -p /m/x && ln -s /m/x/.. /workspace && ln -s /proc/self/root/{outside} /zz",
    ],
)
def test_an_images_links_lead_no_write_to_the_host_and_no_mask_astray(native, tmp_path, links):
    outside, workspace, given = (tmp_path / name for name in ("outside", "workspace", "given"))
    for folder in (outside, workspace / ".git", given):
        folder.mkdir(parents=True)
    (workspace / ".env").write_text("secret")
    (workspace / "x").symlink_to("/tmp/elsewhere")
    before = sorted(tmp_path.rglob("*"))
    with image_with(native, f"RUN {links.format(outside=outside)}") as image:
        script = "cat .env /m/.env; touch .git/hook /m/.git/hook"
        result = native.run("sh", "-c", script, image=image, workspace=workspace, mounts=[f"{given}:/zz/new"])
    assert ("secret" in result.stdout, sorted(tmp_path.rglob("*"))) == (False, before)
    assert result.outcome == "exited" or "could not be set up" in result.reason


def test_the_timeout_holds_under_a_supervisor_that_hangs(native):
    long = nap()
    with client("run", "--json", "--timeout", "3", "--", "sleep", long) as process:
        supervisor = eventually(lambda: sleepers(long) and native.supervisor())
        supervisor.send_signal(signal.SIGSTOP)
        try:
            eventually(lambda: not sleepers(long))
        finally:
            supervisor.send_signal(signal.SIGCONT)
        assert json.loads(process.communicate(timeout=60)[0])["outcome"] == "timed_out"


def test_a_killed_launcher_ends_its_runs_as_errors_and_is_replaced(native):
    long = nap()
    with client("run", "--json", "--", "sleep", long) as process:
        eventually(lambda: sleepers(long))
        launcher_of(native).kill()
        assert json.loads(process.communicate(timeout=60)[0])["outcome"] == "error"
    eventually(lambda: not sleepers(long))
    assert native.run("true").exit_code == 0
    native.stop()
    assert cgroups_of(native) == []


def test_without_docker_an_unpacked_image_serves_and_says_what_is_not_known(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    engine, path = resolve_engine(), folder / "e.sock"
    with small_image(["true"]) as image, Site(folder, DOCKER_HOST=f"unix://{path}") as site:
        with relay(path, engine):
            assert [site.run("true", runtime="native", image=each).exit_code for each in (None, image)] == [0, 0]
            site.stop()
        result = site.run("true", runtime="native")
        assert (result.exit_code, result.isolation, result.warning) == (0, "native", None)
        result = site.run("true", runtime="native", image=image)
        assert (result.exit_code, "as it was last seen" in result.warning, site.events("run.fallback")) == (0, True, [])

        result = site.run("true", image=image, memory="64m")
        assert (result.exit_code, result.isolation, "No answer from Docker" in result.warning) == (0, "native", True)
        assert [event["isolation"] for event in site.events("run.fallback")] == ["native"]
        for spec in ({"fallback": "none"}, {"runtime": "docker"}, {"runtime": "native", "image": "never.test/seen"}):
            assert site.run("true", **spec).outcome == "error"


def test_an_image_over_the_bound_is_refused_and_leaves_nothing(site, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    site.configure(image_cache="1m")
    result = site.run("true", runtime="native")
    assert (result.outcome, "raise image_cache" in result.reason) == ("error", True)
    assert list((tmp_path / "stockade/images").iterdir()) == []
    assert site.objects() == []


def test_runs_and_kills_leave_no_process_mount_or_cgroup(site):
    site.configure()
    soak = Soak(site, runs=400, kills=4)
    assert soak.outcomes.keys() >= {"exited", "timed_out", "out_of_memory"}
    assert (soak.outcomes["exited"] > 300, soak.kills.total()) == (True, 4)
    eventually(lambda: not any(soak.left().values()), what=soak.left())


def test_spares_have_cgroups_that_go_when_idle(site):
    site.configure(pool={"idle": 8})
    site.run("true", runtime="native")
    (spare,) = settled(site)
    assert {os.path.basename(path) for path in cgroups_of(site)} == {spare}
    eventually(lambda: not cgroups_of(site))
