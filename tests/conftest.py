"""Fixtures for throwaway homes, and the rule for tests that need something of the host."""

import contextlib
import functools
import gc
import os
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from tests.support import cluster, fork_server, order, quick_engine
from tests.support.needs import need
from tests.support.remote import as_an_agent
from tests.support.site import Site

os.environ["STOCKADE_OFFLINE"] = "1"
# A developer's own supervisor must not get the tests' requests.
os.environ.pop("STOCKADE_URL", None)
# Pulumi, the docker command and an engine's helpers are short-lived Go programs, which need not collect garbage early.
os.environ.setdefault("GOGC", "400")
# As the run began: a fixture may later point DOCKER_HOST at an engine that does not exist.
_ENVIRONMENT = dict(os.environ)
_MARKS = defaultdict(set)
"""By file, the names of its tests' marks."""


@functools.cache
def _has_engine():
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", "info"], capture_output=True, env=_ENVIRONMENT).returncode == 0


def _switch_less():
    """All that the run starts inherits this. Go's many short sleeps and wake-ups are costly in a virtual machine."""
    with contextlib.suppress(OSError):
        Path("/proc/self/timerslack_ns").write_text("3000000")
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def pytest_addoption(parser):
    parser.addoption("--quick-engine", action="store_true", help="start an engine if the host's storage is slow")


def pytest_sessionstart(session):
    config = session.config
    if hasattr(config, "workerinput"):
        return
    _switch_less()
    cleanup = contextlib.ExitStack()
    config.add_cleanup(cleanup.close)
    cleanup.enter_context(fork_server.offered())
    if config.getoption("quick_engine") and _has_engine():
        cleanup.enter_context(quick_engine.offered())


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the test files import stays to the end, so searching it for garbage is a waste."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    if cluster.API_ADDRESS:
        items[:] = filter(_suits_a_cluster, items)
    for item in items:
        _MARKS[item.path].update(mark.name for mark in item.iter_markers())
    items.sort(key=lambda item: order.rank(item.path, _MARKS[item.path]))


def _suits_a_cluster(item):
    """The transport is left out too, since it does not depend on the backend."""
    case = item.callspec.id.replace(" ", "-").split("-") if hasattr(item, "callspec") else ()
    return not (item.get_closest_marker("docker_only") or "root" in case or "tls" in case)


def pytest_terminal_summary(terminalreporter):
    if quick_engine.url():
        terminalreporter.write_line("Only the files marked host_engine used the host's engine; the rest used overlay2.")


def pytest_runtest_setup(item):
    if item.get_closest_marker("docker"):
        need(_has_engine(), "a Docker engine")


@pytest.fixture(scope="session", autouse=True)
def _forked_supervisors():
    with fork_server.used():
        yield


@pytest.fixture(scope="module", autouse=True)
def _engine(request):
    marks = _MARKS[request.path]
    with quick_engine.used() if "docker" in marks and "host_engine" not in marks else contextlib.nullcontext():
        yield


def pytest_generate_tests(metafunc):
    """The SDK's tests run twice: on the socket, and with an agent's token on the TLS listener."""
    test = metafunc.definition
    is_of_the_sdk = test.path.is_relative_to(Path(__file__).parent / "sdk")
    if "transport" in metafunc.fixturenames and (is_of_the_sdk or test.get_closest_marker("both_transports")):
        ways = ["socket"] if test.get_closest_marker("socket_only") else ["socket", "tls"]
        metafunc.parametrize("transport", ways, indirect=True, scope="module")


@pytest.fixture(scope="module")
def transport(request):
    return getattr(request, "param", "socket")


def _home(request, folders, transport):
    """Most spares would be started for nothing, and a client cannot tell whether it got one."""
    is_of_a_client = request.path.relative_to(Path(__file__).parent).parts[0] in ("cli", "sdk", "jobs")
    return (Site if transport == "socket" else as_an_agent)(
        folders.mktemp("home"), {"pool": {"size": 0 if is_of_a_client else 1}}
    )


@pytest.fixture
def site(request, tmp_path_factory, transport):
    """A home for one test. Its supervisor starts with the first request."""
    with _home(request, tmp_path_factory, transport) as made:
        yield made


@pytest.fixture(scope="module")
def shared(request, tmp_path_factory, transport):
    """A home for all the tests of a module."""
    with _home(request, tmp_path_factory, transport) as made:
        yield made


@pytest.fixture
def engineless(tmp_path_factory):
    """A home whose Docker engine does not exist."""
    folder = tmp_path_factory.mktemp("home")
    with Site(folder, {"pool": None}, DOCKER_HOST=f"unix://{folder}/no-engine.sock") as made:
        yield made
