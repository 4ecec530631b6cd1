"""Supervisors that listen with TLS."""

import pytest

from tests.support.remote import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("home"), {"pool": {"size": 0}}) as made:
        yield made


@pytest.fixture
def bare(tmp_path_factory):
    """One for one test, whose Docker engine does not exist."""
    folder = tmp_path_factory.mktemp("home")
    with Server(folder, DOCKER_HOST=f"unix://{folder}/no-engine.sock") as made:
        yield made
