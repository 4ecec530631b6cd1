"""What a run sees of its workspace and its mounts."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.commands import PATHS, RUNTIMES, Commands, last_finished, settled, site_for
from tests.support.needs import need
from tests.support.repositories import git, worktree

pytestmark = pytest.mark.docker
on_both_paths = pytest.mark.parametrize("run", PATHS, indirect=True)


@pytest.fixture(scope="module", params=RUNTIMES)
def runtime(request):
    return request.param


@pytest.fixture(scope="module")
def run(request, runtime, tmp_path_factory):
    path = getattr(request, "param", "cold")
    with site_for(path, tmp_path_factory.mktemp("home"), runtime) as site:
        yield Commands(site, path)


@pytest.fixture
def project(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    for name in (".env", ".env.local", ".env.example"):
        (tmp_path / name).write_text(f"from {name}\n")
    return tmp_path


@on_both_paths
def test_git_is_read_only_and_dotenv_files_are_masked(run, project):
    attempts = ["touch .git/hooks/x", "mv .git old", "rm -r .git/refs", "mv .env old", "rm .env", "cp .git/HEAD .env"]
    script = "".join(f"{attempt} && echo '{attempt}'; " for attempt in attempts)
    result = run.sh(f"{script} cat .env*; echo new > made; git status --short made", workspace=project)
    assert result.stdout == "from .env.example\n?? made\n"
    assert (project / ".env").read_text() == "from .env\n"
    assert (project / "made").stat().st_uid == project.stat().st_uid


def test_protection_can_be_lifted(run, project):
    result = run.sh("git add .env && git commit -qm x && cat .env", workspace=project, unprotect=[".git", ".env"])
    assert (result.stdout, result.exit_code) == ("from .env\n", 0)


@on_both_paths
def test_a_read_only_workspace_and_mounts_take_no_writes(run, project, tmp_path_factory):
    other = tmp_path_factory.mktemp("other")
    (other / "skill").write_text("skill\n")
    (other / ".env").write_text("secret\n")
    script = "cat /opt/s/skill /opt/s/.env .env; touch a || touch /opt/s/a"
    result = run.sh(script, workspace=project, read_only=True, mounts=[f"{other}:/opt/s"])
    assert result.stdout == "skill\n"
    assert result.stderr.count("Read-only file system") == 2


def test_links_are_resolved_and_their_targets_protected(run, tmp_path):
    real = tmp_path / "a:b, c"
    (real / "conf").mkdir(parents=True)
    (real / "conf/keys").write_text("secret\n")
    (real / ".env").symlink_to("conf/keys")
    (tmp_path / "link").symlink_to(real)
    result = run.sh("cat .env conf/keys; ls", workspace=tmp_path / "link")
    assert result.stdout == "conf\n"
    assert ".env is a link" in result.warning


def test_stockades_own_installation_is_read_only(run):
    checkout = Path(__file__).resolve().parents[3]
    need(Path(sys.modules["stockade"].__file__).is_relative_to(checkout / "sdk"), "an editable installation")
    result = run.sh(
        "for f in . sdk sdk/stockade/host/home.py cli images; do test -w $f; echo $?; done", workspace=checkout
    )
    assert result.stdout.split() == ["0", "1", "1", "1", "1"]


def test_everyday_tools_work_and_files_belong_to_the_workspaces_owner(run, project):
    with zipfile.ZipFile(project / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('installed')")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    owner = (4321, 4322) if os.geteuid() == 0 else (os.getuid(), os.getgid())
    for path in (project, *project.rglob("*")):
        os.chown(path, *owner)
    script = "git status -s .git && whoami && python3 -m venv v && v/bin/pip -q install *.whl && v/bin/python -m tiny"
    result = run.sh(script, workspace=project, timeout=200)
    assert (result.stdout, result.stderr) == ("agent\ninstalled\n", "")
    assert {(path.lstat().st_uid, path.lstat().st_gid) for path in project.rglob("*")} == {owner}


def test_a_spare_shows_neither_stale_content_nor_a_new_secret(tmp_path, runtime):
    tree = worktree(tmp_path)
    with site_for("warm", tmp_path / "home", runtime) as site:
        for spec in ({}, {"unprotect": [".git"]}):
            git(tree, "reset", "--hard", "main")
            assert Commands(site, "warm")("cat", ".env.test", workspace=tree, **spec).stdout == "MODE=test\n"
            assert settled(site)
            (tree / ".env.test").write_text("MODE=edited\n")
            assert site.run("cat", ".env.test", workspace=tree, **spec).stdout == "MODE=test\n"
            assert settled(site)
            git(tree, "commit", "-am", "second")
            assert site.run("cat", ".env.test", workspace=tree, **spec).stdout == "MODE=edited\n"
            assert last_finished(site)["pool"] == "miss"
