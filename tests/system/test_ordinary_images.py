"""Under the strict profile, an image works as its author meant: its program, folders, home and PATH."""

import logging
import tempfile
from pathlib import Path

import pytest

import stockade
from stockade import InvalidInput, Refused, Sandbox
from stockade_supervisor.backends.docker.storage import quota
from tests.support.boxes import Declared, declared, is_running
from tests.support.commands import RUNTIMES, small_image
from tests.support.deployments import remove_built_images
from tests.support.images import image_with
from tests.support.needs import need
from tests.support.site import docker, eventually, inspect

pytestmark = pytest.mark.docker
TOOL = "/home/agent/.local/bin/tool"
PROJECT = (
    f"RUN mkdir -p /home/agent/.local/bin /app/src /srv/state && printf '#!/bin/sh\\necho tool' >{TOOL} "
    f"&& chmod +x {TOOL} && echo code >/app/src/main && chmod 700 /app/src && echo seed >/srv/state/seed",
    "ENV PATH=/opt/extra/bin:$PATH",
    "WORKDIR /app",
    "VOLUME /srv/state",
    'CMD ["python3"]',
)
READ_AND_WRITE = "pwd; tool; cat src/main /srv/state/seed; touch src/new ~/.local/bin/new /srv/state/new"
AS_BUILT = "/app\ntool\ncode\nseed\n"
FILL = "for place in $PLACES; do cat /dev/zero >$place/filling || :; done 2>&1 | grep -c 'No space'"


def sh(box, script, **options):
    result = box.exec(["sh", "-ec", script], timeout=120, **options)
    assert result.ok, result
    return result.stdout


def verified(site, name):
    return [check for check in site.call("POST", f"sandboxes/{name}/verify")["checks"] if not check["ok"]] == []


@pytest.fixture(scope="module")
def project(shared):
    with image_with(shared, *PROJECT) as tag:
        yield tag


@pytest.fixture(scope="module")
def plain(shared):
    with Sandbox.create(limits={"memory": "256m", "cpus": 0.5}) as box:
        yield box


def test_the_images_folders_are_writable_and_last_through_stop_and_repair(shared, project):
    with Sandbox.create(image=project) as box:
        assert sh(box, READ_AND_WRITE) == AS_BUILT
        box.write_file("job.py", "print(1)")
        box.write_file("~/note.txt", "note")
        assert "Read-only" in box.exec(["touch", "/usr/new"]).stderr
        assert verified(shared, box.name)
        assert sh(box, "stat -f -c %T ~ /app /srv/state | grep -c tmpfs || true") == "0\n"

        box.stop()
        assert (box.read_file("job.py"), box.read_file("~/note.txt")) == (b"print(1)", b"note")
        box.start()
        docker("rm", "-f", shared.row(box.name)["gate"])
        eventually(lambda: shared.events("drift.repaired", sandbox=box.name), 90)
        assert sh(box, "cat /app/job.py /home/agent/note.txt; ls /srv/state") == "print(1)notenew\nseed\n"
    assert shared.objects("volume", sandbox=box.name) == []


def test_another_image_starts_from_its_own_files_and_keeps_the_data(shared, project):
    box = declared(shared, image=project)
    box.sh("echo kept >/data/note; echo old >~/note")

    def replace(**spec):
        shared.call("DELETE", f"leases/{box.name}", {"owner": box.owner})
        return " ".join(Declared(shared, box.name, **spec).create().lease()["notices"])

    assert "image's files" not in replace(image=project, env={"A": "1"})
    assert box.sh("cat ~/note") == "old"
    with image_with(shared, *PROJECT, "RUN echo rebuilt >src/main") as rebuilt:
        assert "Only /data is as it was" in replace(image=rebuilt)
        assert box.sh("cat /data/note src/main; ls ~") == "kept\nrebuilt"
        assert len(box.events("volume.dropped")) == 1
        assert len(shared.objects("volume", sandbox=box.name)) == 4
        volume = box.volume
        box.remove()
    assert shared.objects("volume", sandbox=box.name) == [volume]


def test_under_a_quota_the_images_folders_are_in_memory_with_its_files(shared, project):
    need(not quota.obstacle(), "disk quotas")
    with Sandbox.create(image=project, limits={"memory": "128m", "disk": "16m"}) as box:
        assert sh(box, READ_AND_WRITE) == AS_BUILT
        assert verified(shared, box.name)
        places = "/data /app /home/agent /srv/state /tmp /var/tmp /dev/shm"
        assert sh(box, FILL, env={"PLACES": places}) == "7\n"
        sh(box, "rm /tmp/filling /data/filling")
        box.stop()
        box.start()
        assert sh(box, f"test ! -e filling; {READ_AND_WRITE}") == AS_BUILT


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_run_has_the_images_folders_and_leaves_nothing(shared, project, runtime):
    for _ in range(2):
        result = stockade.run(
            ["sh", "-ec", f"test ! -e src/new; {READ_AND_WRITE}; stat -f -c %T ."], image=project, runtime=runtime
        )
        assert (result.stdout, result.warning) == (f"{AS_BUILT}tmpfs\n", None), result
    shared.stop()
    assert shared.objects("volume", role="run") == []


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_run_says_which_folder_does_not_fit_its_memory(shared, runtime):
    with image_with(shared, "WORKDIR /app", "RUN head -c 20m /dev/zero >large") as tag:
        result = stockade.run(["sh", "-c", "ls; touch new"], image=tag, memory="32m", runtime=runtime)
    assert (result.stdout, "Read-only" in result.stderr) == ("large\n", True)
    assert "/app stays read-only" in result.warning and "Raise memory" in result.warning


@pytest.mark.parametrize(
    ("lines", "home"),
    [
        (["ENV PATH=/root/bin:$PATH"], "/root"),
        (["RUN useradd -m app", "WORKDIR /home/app/src"], "/home/app"),
        (["ENV HOME=/me", "USER root"], "/me"),
    ],
    ids=["path", "workdir", "variable"],
)
def test_an_images_settings_can_name_its_home(shared, lines, home):
    with image_with(shared, *lines) as tag:
        assert shared.call("POST", "images", {"reference": tag})["agent"]["contents"]["home"] == home


@pytest.mark.parametrize(
    ("lines", "home", "notice"),
    [
        (["RUN useradd -m -u 1234 app && chmod 700 ~app && echo mine >/home/app/file", "USER app"], "/home/app", True),
        (["RUN echo mine >/root/file"], "/root", False),
    ],
    ids=["user", "filled"],
)
def test_the_home_is_the_images_and_another_user_gets_a_notice(shared, caplog, lines, home, notice):
    with caplog.at_level(logging.WARNING), image_with(shared, *lines) as tag, Sandbox.create(image=tag) as box:
        script = "echo ~; getent passwd agent | cut -d: -f6; id -u; cat ~/file; touch ~/new"
        assert sh(box, script) == f"{home}\n{home}\n1000\nmine\n"
        assert ("`profile: root`" in caplog.text) == notice


def test_an_entrypoint_runs_before_a_shell_that_waits_and_can_be_replaced(shared):
    lines = ("""ENTRYPOINT ["sh", "-c", "echo ran >/tmp/mark; exec \\"$@\\"", "sh"]""", 'CMD ["bash"]')
    with image_with(shared, *lines) as tag:
        for spec, mark in (({}, "mark\n"), ({"entrypoint": []}, "")):
            with Sandbox.create(image=tag, **spec) as box:
                assert sh(box, "sleep 0.5; ls /tmp; echo ~") == f"{mark}/home/agent\n"


def test_settings_that_docker_tidies_are_no_drift(shared):
    untidy = ("WORKDIR /testbed//src/../", "VOLUME /srv//state/", 'ENTRYPOINT [""]')
    with small_image(["sh"]) as base, tempfile.TemporaryDirectory() as folder:
        Path(folder, "Dockerfile").write_text("\n".join((f"FROM {base}", *untidy, "WORKDIR /testbed/")))
        try:
            with Sandbox.create(build=folder) as box:
                assert sh(box, "pwd; : >new; : >/srv/state/new; : >/home/agent/new") == "/testbed\n"
                assert verified(shared, box.name)
        finally:
            remove_built_images(shared)


def test_a_program_named_from_the_root_is_found(shared):
    lines = ("RUN echo 'touch /tmp/mark; sleep 600' >/start.sh", 'CMD ["sh", "start.sh"]')
    with image_with(shared, *lines) as tag, Sandbox.create(image=tag) as box:
        assert eventually(lambda: sh(box, "ls /tmp")) == "mark\n"


def test_a_real_program_still_finds_its_input_closed(shared):
    box = declared(shared, command=["cat"])
    assert box.until("sandbox.exited")[0]["cause"] == "completed"


def test_an_image_without_a_program_waits_in_its_shell_or_names_the_key(shared):
    with small_image(["sh"]) as tag, Sandbox.create(image=tag) as box:
        assert sh(box, "echo up") == "up\n"
    with small_image(["sh"], "CMD sleep infinity") as tag, pytest.raises(InvalidInput, match="exit code 127"):
        Sandbox.create(image=tag)
    with small_image(["true"]) as tag, pytest.raises(InvalidInput, match="`command`"):
        Sandbox.create(image=tag)


def test_an_agent_that_fails_at_once_is_never_called_running(shared, monkeypatch):
    command = ["sh", "-c", "exec 2>&1; echo token $A_TOKEN; printf '\\033[2J'; touch /etc/new; exit 7"]
    monkeypatch.setenv("A_TOKEN", "hush-hush-hush")
    with pytest.raises(InvalidInput, match=r"(?s)exit code 7.*token \[masked\].*Read-only.*`profile: root`") as raised:
        Sandbox.create(name="fails-at-once-" + shared.home.id, command=command, pass_env=["A_TOKEN"])
    assert "\033" not in str(raised.value)
    assert shared.objects("volume", sandbox="fails-at-once-" + shared.home.id) == []

    box = declared(shared, command=["sh", "-c", "echo last words; exit 3"])
    assert (box.state, is_running(box.gate)) == ("stopped", False)
    with pytest.raises(InvalidInput, match="exit code 3") as again:
        box.do("start", values={})
    for account in (box.failure, shared.exec(box.name, "true").reason, str(again.value)):
        assert "exit code 3" in account and "last words" in account and "profile" not in account


def test_commands_still_start_when_all_folders_in_memory_are_full(plain):
    assert sh(plain, FILL, env={"PLACES": "/tmp /var/tmp /dev/shm"}) == "3\n"
    sh(plain, "head -c 300m /dev/zero >~/filling")
    for _ in range(2):
        sh(plain, "ls /tmp/filling")
    sh(plain, "rm /tmp/filling /var/tmp/filling /dev/shm/filling ~/filling")


def test_what_ordinary_programs_expect_is_there(plain):
    sh(
        plain,
        "mkdir -p ~/.local/bin; cd /var/tmp; printf '#!/bin/sh\\necho ran' >job; chmod +x job; cp job ~/.local/bin",
    )
    assert sh(plain, "/var/tmp/job; bash -lc job; sh -lc job") == "ran\n" * 3
    assert sh(plain, "bash -lc 'echo $PATH'", env={"PATH": "/venv/bin:/usr/bin:/bin"}) == "/venv/bin:/usr/bin:/bin\n"
    assert sh(plain, "TZ=Asia/Tokyo date +%z; getent services https; LC_ALL=en_US.UTF-8 locale charmap").split() == [
        *("+0900", "https", "443/tcp", "UTF-8")
    ]
    assert sh(plain, "nproc; echo $OPENBLAS_NUM_THREADS") == "1\n1\n"
    assert inspect(plain.info().container)["Config"]["OpenStdin"] is False


def test_strict_has_one_user(plain):
    assert sh(plain, "id -G", user=1000) == "1000\n"
    for attempt in (lambda: plain.exec(["id"], user="root"), lambda: plain.read_file("/etc/shadow", user=0)):
        with pytest.raises(Refused, match="`profile: root`"):
            attempt()


@pytest.mark.parametrize(("tmp", "signal"), [(None, None), ({"shm": "32m"}, "SIGBUS")])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_shared_memory_follows_the_limit_or_the_key(shared, tmp, signal, runtime):
    script = "from multiprocessing.shared_memory import SharedMemory as S; s = S(None, True, n := 100 << 20)"
    result = stockade.run(["python3", "-c", f"{script}; s.buf[:] = bytes(n)"], tmp=tmp, runtime=runtime)
    assert (result.ok, result.signal) == (signal is None, signal)
