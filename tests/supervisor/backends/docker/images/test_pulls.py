"""Pulls use what `docker login` has stored, and a pull or a first build that fails says why."""

import base64
import io
import json
import os
import tarfile
from types import SimpleNamespace

import pytest

from stockade.errors import Unavailable
from stockade_supervisor.backends.docker.engine import Engine, logins
from tests.support.registry import AUTH, PASSWORD, USER, Registry
from tests.support.second_engine import second_engine
from tests.support.site import Site, unique

HOST = "registry.test:5000"
LOGIN = {"username": USER, "password": PASSWORD}
HELPERS = {
    "good": f"read -r host; echo '{json.dumps({'Username': USER, 'Secret': PASSWORD})}'",
    "token": """echo '{"Username": "<token>", "Secret": "refresh"}'""",
    "empty": "echo credentials not found in native keychain; exit 1",
    "locked": "echo the keyring is locked >&2; exit 1",
    "garbled": "echo hush",
    "stuck": "exec sleep 60",
}


@pytest.fixture(scope="module")
def log_in(tmp_path_factory):
    """Writes Docker's config.json."""
    folder = tmp_path_factory.mktemp("docker")
    for name, script in HELPERS.items():
        (folder / f"docker-credential-{name}").write_text(f"#!/bin/sh\n{script}\n")
        (folder / f"docker-credential-{name}").chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DOCKER_CONFIG", str(folder))
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        yield lambda config: (folder / "config.json").write_text(json.dumps(config))


@pytest.fixture(scope="module")
def world(log_in, tmp_path_factory):
    with (
        second_engine(images=False) as engine,
        engine.inside(Registry) as registry,
        Site(tmp_path_factory.mktemp("home"), DOCKER_HOST=engine.url, STOCKADE_OFFLINE="0") as site,
    ):

        def run(config):
            log_in(json.loads(json.dumps(config).replace(HOST, registry.host)))
            return site.cli("run", "--image", f"{registry.host}/team/{unique()}", "--", "sh", "-c", "echo $ORIGIN")

        yield SimpleNamespace(engine=engine, registry=registry, site=site, run=run)


@pytest.mark.parametrize(
    ("reference", "registry"),
    [
        ("debian:12", logins.HUB),
        ("team/tool", logins.HUB),
        ("docker.io/team/tool", logins.HUB),
        ("localhost/tool", "localhost"),
        (f"{HOST}/team/tool:1@sha256:00", HOST),
    ],
)
def test_the_registry_of_a_reference(reference, registry):
    assert logins.registry_of(reference) == registry


@pytest.mark.parametrize(
    ("config", "login"),
    [
        ({"auths": {f"https://{HOST}/v2/": {"auth": AUTH}}}, LOGIN),
        ({"auths": {HOST: {"identitytoken": "refresh"}}}, {"identitytoken": "refresh"}),
        ({"auths": {"registry.test": {"auth": AUTH}, logins.HUB: {"auth": AUTH}}}, None),
        ({"auths": {HOST: {}}, "credsStore": "good"}, LOGIN),
        ({"credsStore": "locked", "credHelpers": {HOST: "token"}}, {"identitytoken": "refresh"}),
        ({"credHelpers": {"other.test": "good"}}, None),
        ({"credsStore": "empty"}, None),
    ],
)
def test_a_registry_gets_its_own_login_and_no_other(log_in, config, login):
    log_in(config)
    assert logins.login_for(HOST) == (login and login | {"serveraddress": HOST})


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"credsStore": "absent"}, "docker-credential-absent cannot be run"),
        ({"credsStore": "garbled"}, "did not answer with a login$"),
        ({"credsStore": "stuck"}, "gave no answer"),
        ({"auths": {HOST: {"auth": "hush"}}}, "config.json is not as `docker login` writes it$"),
    ],
)
def test_a_login_that_cannot_be_read_names_the_cause(log_in, monkeypatch, config, cause):
    if "stuck" in config.values():
        monkeypatch.setattr(logins, "HELPER_SECONDS", 0.1)
    log_in(config)
    with pytest.raises(logins.LoginUnreadable, match=cause):
        logins.login_for(HOST)


@pytest.mark.docker
@pytest.mark.parametrize("config", [{"auths": {HOST: {"auth": AUTH}}}, {"credHelpers": {HOST: "good"}}])
def test_a_private_image_is_pulled_and_the_login_is_kept_nowhere(world, config):
    done = world.run(config)
    assert (done.returncode, done.stdout) == (0, "private\n"), done.stderr
    kept = b"".join(file.read_bytes() for file in world.site.home.path.rglob("*") if file.is_file())
    assert PASSWORD.encode() not in kept and AUTH.encode() not in kept


@pytest.mark.docker
@pytest.mark.parametrize(
    ("config", "reasons"),
    [
        ({}, ("no basic auth credentials", "no `docker login` for 127.0.0.1")),
        ({"auths": {HOST: {"auth": base64.b64encode(b"a:stale").decode()}}}, ("members only", "was used")),
        ({"credsStore": "locked"}, ("the keyring is locked",)),
    ],
)
def test_a_refused_pull_gives_the_reason(world, config, reasons):
    done = world.run(config)
    assert done.returncode and all(reason in done.stderr for reason in reasons), done.stderr


@pytest.mark.docker
async def test_a_first_build_that_fails_gives_the_step_and_its_output(world, log_in):
    base, buffer = f"{world.registry.host}/base:1", io.BytesIO()
    dockerfile = f"FROM {base}\nRUN echo $((6 * 7)) mirrors are down; exit 100\n".encode()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        entry = tarfile.TarInfo("Dockerfile")
        entry.size = len(dockerfile)
        archive.addfile(entry, io.BytesIO(dockerfile))
    log_in({"credsStore": "good"})
    engine = Engine(world.engine.url)
    try:
        await engine.images.pull(base)
        with pytest.raises(Unavailable, match=r"(?s)Building own:1 failed.*100.*RUN echo.*42 mirrors are down"):
            await engine.images.build(buffer.getvalue(), "own:1", {}, network=False)
    finally:
        await engine.close()
