"""What the supervisor reads from a repository that it does not trust."""

import os
import subprocess

import pytest

from stockade_supervisor.workspaces.git import plumbing
from tests.support.repositories import git, repository


def staged(tree):
    folder = tree / ".git"
    found = plumbing.staged(plumbing.Repository(folder, folder, os.getuid(), os.getgid()), (".env", ".env.test"))
    return {path: entry.content for path, entry in found.items()}


@pytest.mark.parametrize(
    ("options", "then"),
    [
        (["--object-format=sha256"], ["gc"]),
        ([], ["update-index", "--split-index"]),
        ([], ["update-index", "--index-version=4"]),
        ([], ["sparse-checkout", "set", "--sparse-index", "docs"]),
    ],
)
def test_every_form_of_index_is_read(tmp_path, options, then):
    git(tree := repository(tmp_path / "tree", *options, files={".env": "A=1"}), *then)
    assert staged(tree) == {".env": b"A=1", ".env.test": b"MODE=test\n"}


def test_nothing_that_the_config_names_is_run(tmp_path):
    tree = repository(tmp_path / "tree", files={".gitattributes": "* filter=x diff=x\n"})
    (program := tmp_path / "program").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\nexit 1\n")
    program.chmod(0o755)
    blob = git(tree, "rev-parse", ":.env.test").strip()
    programs = ("core.fsmonitor", "core.pager", "filter.x.clean", "filter.x.smudge", "diff.x.textconv")
    settings = {"remote.x.url": tmp_path / "nowhere", "remote.x.promisor": "true", "remote.x.uploadpack": program}
    for name, value in (dict.fromkeys(programs, program) | settings).items():
        git(tree, "config", name, value)
    assert staged(tree) == {".env.test": b"MODE=test\n"}
    (tree / ".git/objects" / blob[:2] / blob[2:]).unlink()
    with pytest.raises(plumbing.Unreadable, match="lacks an object"):
        staged(tree.rename(tree := tmp_path / "uncached"))
    assert not (tmp_path / "ran").exists()
    subprocess.run(["git", "-C", tree, "cat-file", "blob", ":.env.test"], capture_output=True)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["index", "objects"])
def test_a_link_into_another_repository_is_not_followed(tmp_path, name):
    tree, other = (repository(tmp_path / folder) for folder in ("tree", "other"))
    (tree / ".git" / name).rename(tmp_path / "aside")
    (tree / ".git" / name).symlink_to(other / ".git" / name)
    with pytest.raises(plumbing.Unreadable, match="a link"):
        staged(tree)


def test_git_is_asked_once_for_each_state_of_the_index(tmp_path, monkeypatch):
    tree = repository(tmp_path / "tree")
    first = staged(tree)
    monkeypatch.setattr(subprocess, "run", None)
    assert staged(tree) == first
