"""The choice between the two routes, and each route's installation, with nothing but loopback."""

import functools
import hashlib
import http.server
import io
import os
import platform
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest

from stockade.errors import Unavailable
from stockade_infra.tools import ensure_tools, mirror, official
from stockade_infra.tools.programs import ProgramFailed

FAKE_CLI = '#!/bin/sh\n[ "$1" = version ] && echo v{} || echo "$@" > "$PULUMI_HOME/plugins/asked"\n'


@pytest.fixture(autouse=True)
def bare_host(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("STOCKADE_OFFLINE", raising=False)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def works(folder):
    return script(folder / "bin/pulumi", FAKE_CLI.format("3.200.0"))


def fails(folder):
    raise ProgramFailed("no route to host")


def unused(folder):
    raise AssertionError("this route must not be tried")


def ensure(online, offline, notices=None):
    notify = print if notices is None else notices.append
    return ensure_tools(notify, install_official=online, install_mirror=offline)


@pytest.fixture
def releases(tmp_path):
    """A release server on loopback: its URL, and the archive that it serves."""
    release = version("pulumi")
    folder = tmp_path / "site" / f"v{release}"
    folder.mkdir(parents=True)
    architecture = {"x86_64": "x64", "aarch64": "arm64"}[platform.machine()]
    archive = folder / f"pulumi-v{release}-linux-{architecture}.tar.gz"
    with tarfile.open(archive, "w:gz") as tar:
        content = FAKE_CLI.format(release).encode()
        member = tarfile.TarInfo("pulumi/pulumi")
        member.size = len(content)
        tar.addfile(member, io.BytesIO(content))
    checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
    (folder / f"pulumi-{release}-checksums.txt").write_text(f"{checksum}  {archive.name}\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield functools.partial(official.install, releases=f"http://127.0.0.1:{server.server_port}"), archive
        server.shutdown()


def test_online_gets_the_official_cli_and_plugin(releases):
    notices = []
    tools = ensure(releases[0], unused, notices)
    assert (tools.route, tools.version, notices) == ("official", version("pulumi"), [])
    asked = (tools.plugins / "asked").read_text()
    assert asked == f"plugin install resource docker {version('pulumi_docker')}\n"
    assert ensure(unused, unused) == tools


@pytest.mark.parametrize(("found", "used"), [("3.150.0", True), ("3.99.0", False), ("4.0.0", False)])
def test_a_fitting_pulumi_on_path_is_used(releases, tmp_path, found, used):
    own = script(tmp_path / "bin/pulumi", FAKE_CLI.format(found))
    assert (ensure(releases[0], unused).cli == own) is used


@pytest.mark.parametrize(
    ("damage", "reason"), [(os.remove, "404"), (lambda file: file.write_bytes(b"other"), "checksum")]
)
def test_a_failed_download_selects_the_mirror_with_one_notice(releases, damage, reason):
    install, archive = releases
    damage(archive)
    notices = []
    assert ensure(install, works, notices).route == "mirror"
    [notice] = notices
    assert reason in notice and "conda-forge" in notice and "\n" not in notice
    assert ensure(unused, unused).route == "mirror"


def test_offline_never_tries_or_uses_the_official_route(monkeypatch):
    ensure(works, unused)
    monkeypatch.setenv("STOCKADE_OFFLINE", "1")
    assert ensure(unused, works).route == "mirror"


def test_an_interrupted_installation_does_not_count():
    def interrupted(folder):
        works(folder)
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ensure(interrupted, unused)
    assert not (ensure(works, unused).cli.parent.parent / "half").exists()


def test_a_deleted_cli_is_installed_again():
    ensure(works, unused).cli.unlink()
    assert ensure(works, unused).cli.exists()


def test_concurrent_callers_install_once():
    calls = []

    def slow(folder):
        calls.append(folder)
        time.sleep(0.1)
        return works(folder)

    with ThreadPoolExecutor(4) as pool:
        results = set(pool.map(lambda _: ensure(slow, unused), range(4)))
    assert len(calls) == len(results) == 1


def test_without_a_conda_client_the_error_names_what_to_install():
    with pytest.raises(Unavailable, match="none of micromamba, mamba or conda is on PATH"):
        ensure(fails, mirror.install)


@pytest.mark.parametrize("client", ["micromamba", "mamba", "conda"])
def test_a_failing_client_is_asked_for_the_channel_by_name_and_is_quoted(tmp_path, client):
    script(tmp_path / "bin" / client, '#!/bin/sh\necho "refused: $*" >&2; exit 1\n')
    with pytest.raises(Unavailable, match=r"refused: create .*--channel conda-forge .*channel_alias"):
        ensure(fails, mirror.install)


def test_an_unusable_cache_names_the_remedy(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(Unavailable, match="XDG_CACHE_HOME"):
        ensure(unused, unused)
