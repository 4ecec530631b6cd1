"""The engine is found as the Docker CLI finds it."""

import shutil

import pytest

from stockade.errors import EngineUnavailable
from stockade.host.engine_address import engine_url, resolve_engine
from tests.support.needs import need
from tests.support.site import docker


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    for name in ("DOCKER_HOST", "DOCKER_CONTEXT"):
        monkeypatch.delenv(name, raising=False)


def test_it_agrees_with_the_docker_cli(tmp_path, monkeypatch):
    need(shutil.which("docker"), "the Docker CLI")
    for name in ("one", "two"):
        docker("context", "create", name, "--docker", f"host=unix://{tmp_path}/{name}.sock")
    docker("context", "use", "one")
    seen = []
    for variable, value in (("UNUSED", ""), ("DOCKER_CONTEXT", "two"), ("DOCKER_HOST", f"unix://{tmp_path}/3.sock")):
        monkeypatch.setenv(variable, value)
        seen.append(engine_url())
        assert seen[-1] == docker("context", "inspect", "--format={{.Endpoints.docker.Host}}")
    assert len(set(seen)) == 3


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [("DOCKER_HOST", "ssh://builder.test", "not a local socket"), ("DOCKER_CONTEXT", "gone", "docker context ls")],
)
def test_an_engine_that_cannot_be_used_has_a_remedy(monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(EngineUnavailable, match=message):
        resolve_engine()
