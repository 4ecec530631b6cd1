"""Waiting containers: used once, discarded when stale, bounded, and never left behind."""

import concurrent.futures
import os
import shutil

import pytest

from stockade_supervisor.backends.docker.images.store import own_reference
from tests.support.commands import RUNTIMES, last_finished, settled, small_image
from tests.support.site import Site, docker, eventually, inspect

pytestmark = pytest.mark.docker


@pytest.fixture(scope="module")
def pooled(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("home"), {"pool": {"size": 1, "total": 1}}) as site:
        yield site


def path_of(site, *argv, **spec):
    result = site.run(*argv or ["true"], **spec)
    assert result.outcome == "exited", result.reason
    return last_finished(site)["pool"]


def test_no_container_serves_twice(site):
    def visit(_):
        return site.run("sh", "-c", "ls -A /tmp; touch /tmp/used; cat /proc/1/stat /proc/self/mountinfo | cksum").stdout

    site.home.config.unlink()
    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        seen = list(threads.map(visit, range(6)))
    assert len(set(seen)) == 6
    assert not any("used" in output for output in seen)
    assert 1 <= len(settled(site)) <= 4


def test_the_second_run_in_a_workspace_hits_and_sees_new_files(pooled, tmp_path):
    (tmp_path / ".git").mkdir()
    assert path_of(pooled, workspace=tmp_path, env={"FIRST": "1"}) == "miss"
    (spare,) = settled(pooled)
    assert "FIRST" not in str(inspect(spare))
    (tmp_path / "new").write_text("new")
    (tmp_path / ".git/index").write_text("")
    assert pooled.run("sh", "-c", "cat new; echo $FIRST", workspace=tmp_path).stdout == "new\n"
    assert last_finished(pooled)["pool"] == "hit"
    eventually(lambda: not inspect(spare))


@pytest.mark.parametrize(
    ("argv", "spec", "loaded"),
    [
        (["python3", "-c", ""], {}, True),
        (["true"], {}, False),
        (["python3", "-c", ""], {"memory": "32m"}, False),
        (["python3", "-c", ""], {"image": own_reference("agent")}, False),
    ],
)
def test_a_spare_loads_python_only_after_python_in_the_default_image(pooled, argv, spec, loaded):
    pooled.stop()
    path_of(pooled, *argv, **spec)
    settled(pooled)
    # The eleventh field counts the page faults of the children that the shim has waited for.
    result = pooled.run("sh", "-c", "cut -d' ' -f11 /proc/1/stat; ls -A /tmp ~", **spec)
    assert last_finished(pooled)["pool"] == "hit"
    faults, *listed = result.stdout.split()
    assert (int(faults) > 0) is loaded
    assert all(word.endswith(":") for word in listed)


def _new_git(folder):
    # The file system likes to give the new folder the inode number of the old.
    shutil.rmtree(folder / ".git")
    (folder / ".git").mkdir()


def _new_folder(folder):
    shutil.rmtree(folder)
    (folder / ".git").mkdir(parents=True)


def _saved_by_rename(folder):
    (folder / "draft").write_text("secret")
    os.replace(folder / "draft", folder / ".env")


@pytest.mark.parametrize(
    "change", [_new_git, _new_folder, _saved_by_rename, lambda folder: (folder / ".env.local").write_text("secret")]
)
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_spare_is_discarded_when_its_workspace_changes(pooled, tmp_path, change, runtime):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".env").write_text("secret")
    path_of(pooled, workspace=tmp_path, runtime=runtime)
    (spare,) = settled(pooled)
    change(tmp_path)
    result = pooled.run("sh", "-c", "cat .env*; touch made .git/hook", workspace=tmp_path, runtime=runtime)
    assert (result.stdout, (tmp_path / "made").exists(), (tmp_path / ".git/hook").exists()) == ("", True, False)
    assert last_finished(pooled)["pool"] == "miss"
    eventually(lambda: not inspect(spare))


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_spare_is_discarded_when_its_tag_names_another_image(pooled, runtime):
    programs = ["sh", "printenv"]
    with small_image(programs, "ENV V=old") as old, small_image(programs, "ENV V=new") as new:
        docker("tag", old, f"{old}:moving")
        try:
            assert pooled.run("printenv", "V", image=f"{old}:moving", runtime=runtime).stdout == "old\n"
            settled(pooled)
            docker("tag", new, f"{old}:moving")
            assert pooled.run("printenv", "V", image=f"{old}:moving", runtime=runtime).stdout == "new\n"
        finally:
            pooled.stop()
            docker("rmi", f"{old}:moving")


@pytest.mark.parametrize("meddling", [("update", "--pids-limit", "9999"), ("pause",), ("kill",)])
def test_a_spare_that_was_meddled_with_is_not_used(pooled, meddling):
    path_of(pooled)
    (spare,) = settled(pooled)
    docker(*meddling, spare)
    eventually(lambda: not inspect(spare))
    assert path_of(pooled) == "miss"


def test_the_pool_is_bounded_and_drains_when_idle(site):
    site.configure(pool={"size": 2, "total": 3, "idle": 10})
    for pids in (101, 101, 101, 102, 102, 103):
        path_of(site, pids=pids)
        assert len(settled(site)) <= 3
    assert settled(site)
    eventually(lambda: not site.objects(), 60)
    assert not settled(site)


@pytest.mark.parametrize("number", [15, 9])
def test_spares_end_with_their_supervisor(pooled, number):
    path_of(pooled)
    assert settled(pooled)
    pooled.stop(number)
    eventually(lambda: not pooled.objects())
