"""Fixtures for throwaway homes, and the rule for tests that need something of the host."""

import functools
import os
import shutil
import subprocess

import pytest

from tests.support.needs import need
from tests.support.site import Site

os.environ["STOCKADE_OFFLINE"] = "1"
# As the run began: a fixture may later point DOCKER_HOST at an engine that does not exist.
_ENVIRONMENT = dict(os.environ)


@functools.cache
def _has_engine():
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", "info"], capture_output=True, env=_ENVIRONMENT).returncode == 0


def pytest_runtest_setup(item):
    if item.get_closest_marker("docker"):
        need(_has_engine(), "a Docker engine")


@pytest.fixture
def site(tmp_path_factory):
    """A home for one test. Its supervisor starts with the first request."""
    with Site(tmp_path_factory.mktemp("home")) as made:
        yield made


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A home for all the tests of a module."""
    with Site(tmp_path_factory.mktemp("home")) as made:
        yield made


@pytest.fixture
def engineless(tmp_path_factory):
    """A home whose Docker engine does not exist."""
    folder = tmp_path_factory.mktemp("home")
    with Site(folder, DOCKER_HOST=f"unix://{folder}/no-engine.sock") as made:
        yield made
