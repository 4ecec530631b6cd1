"""Tasks in the shape of public benchmarks get the same grades in a sandbox as on plain Docker."""

import contextlib
import functools
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from stockade import Sandbox
from stockade_supervisor.backends.docker.images import base
from stockade_supervisor.backends.docker.images.store import own_reference
from tests.jobs.harness import HERE, attempt, built, plain_container, staged
from tests.support.mirrors import APT, PYPI, apt_repository, mirror, python_index
from tests.support.needs import need
from tests.support.resolver import RecordingResolver
from tests.support.site import docker, eventually, inspect, unique

pytestmark = pytest.mark.docker

TASKS = sorted(path.parent.name for path in HERE.glob("tasks/*/Dockerfile"))
WRITE_ONLY_TO_THEIR_FOLDER = ["background-server", "busybox-logs", "git-history", "testbed-bug", "volume-database"]
# The gate's proxy variables must not get between these and their own servers.
SERVE = ["background-server", "etc-settings", "service-user"]
DOWNLOADS_FROM = {"apt-install": "apt.test", "sudo-apt-install": "apt.test", "pip-install": "pypi.test"}


@pytest.fixture(scope="module")
def bases(shared, authority, tmp_path_factory):
    """The images that tasks start from, by the build argument that names each."""
    shared.call("POST", "images", {"reference": None, "prepare": True})
    need(inspect(base.REFERENCE, "image"), "the base image that `STOCKADE_OFFLINE=1 make setup` builds")
    busybox = shutil.which("busybox")
    need(busybox and subprocess.run(["ldd", busybox], capture_output=True).returncode, "a static busybox")
    folder = tmp_path_factory.mktemp("bases")
    mirrored = staged("bases/mirrored", folder, authority.path)
    with (
        built(mirrored, BASE=base.REFERENCE) as debian,
        built(mirrored, BASE=own_reference("agent")) as agent,
        built(staged("bases/busybox", folder, busybox)) as small,
    ):
        yield {"DEBIAN": debian, "AGENT": agent, "BUSYBOX": small}


@pytest.fixture(scope="module")
def debs(tmp_path_factory):
    need(shutil.which("dpkg-deb"), "dpkg-deb")
    folder = tmp_path_factory.mktemp("debs")
    return apt_repository(sorted(staged("debs", folder).iterdir()), folder)


@pytest.fixture(scope="module")
def egress(lab, index, debs):
    with mirror(lab.address, APT, debs):
        yield lab.egress(APT, PYPI)


@pytest.fixture(scope="module")
def fenced(lab, authority, debs):
    """Options for `docker run`: a network with no way out, which has a resolver and mirrors of its own."""
    network = unique("fenced")
    docker("network", "create", "--internal", network)
    try:
        address = inspect(network, "network")["IPAM"]["Config"][0]["Gateway"]
        with (
            RecordingResolver({name: [address] for name, _ in (APT, PYPI)}, address, 53),
            mirror(address, APT, debs),
            mirror(address, PYPI, python_index(), authority),
        ):
            yield [f"--network={network}", f"--dns={address}"]
    finally:
        docker("network", "rm", network)


@pytest.fixture(scope="module")
def prepare(bases, fenced, tmp_path_factory):
    """Builds a task by its name and attempts it on plain Docker, once for all tests."""

    @functools.cache
    def prepared(name):
        folder = staged(f"tasks/{name}", tmp_path_factory.mktemp("task"))
        shutil.copy(HERE / "checks.sh", folder / "tests")
        shell = "sh" if name.startswith("busybox") else "bash"
        image = images.enter_context(built(folder, **bases))
        with plain_container(image, *fenced) as container:
            on_docker = attempt(container, folder, shell)
        return SimpleNamespace(folder=folder, shell=shell, image=image, on_docker=on_docker)

    with contextlib.ExitStack() as images:
        yield prepared


@pytest.mark.parametrize("name", TASKS)
def test_on_plain_docker_the_grader_fails_until_the_task_is_solved(prepare, name):
    task = prepare(name)
    before, solution, after = task.on_docker.values()
    assert not inspect(task.image, "image")["Config"].get("User")
    assert before.exit_code == 1 and "FAILED" in before.verdicts.values()
    assert (solution.exit_code, after.exit_code) == (0, 0)
    assert after.verdicts == dict.fromkeys(before.verdicts, "PASSED")


@pytest.mark.parametrize("name", TASKS)
def test_the_root_profile_gives_the_same_grades(shared, prepare, egress, name):
    task = prepare(name)
    gated = {"egress": egress} if name in (*DOWNLOADS_FROM, *SERVE) else {}
    with Sandbox.create(image=task.image, profile="root", policy="unattended", **gated) as box:
        assert attempt(box, task.folder, task.shell) == task.on_docker
        if host := DOWNLOADS_FROM.get(name):
            eventually(lambda: host in {event["host"] for event in shared.events("egress.allowed", sandbox=box.name)})


@pytest.mark.parametrize("name", WRITE_ONLY_TO_THEIR_FOLDER)
def test_the_strict_profile_gives_the_same_grades(prepare, name):
    task = prepare(name)
    with Sandbox.create(image=task.image, policy="unattended") as box:
        assert attempt(box, task.folder, task.shell, tests="/tmp/tests") == task.on_docker
