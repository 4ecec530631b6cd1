"""Fixtures for throwaway homes, and the rule for tests that need something of the host."""

import functools
import os
import shutil
import subprocess

import pytest

from tests.support.needs import need
from tests.support.site import Site

os.environ["STOCKADE_OFFLINE"] = "1"


@functools.cache
def _has_engine():
    return bool(shutil.which("docker")) and not subprocess.run(["docker", "info"], capture_output=True).returncode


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
