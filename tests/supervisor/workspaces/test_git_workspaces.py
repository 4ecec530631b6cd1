"""Git in a run's workspace: folders that lie outside it, and .env files that it tracks."""

import os
import shutil
import subprocess

import pytest

from tests.support.commands import site_for
from tests.support.needs import need
from tests.support.repositories import git, repository, worktree

COMMIT = {"unprotect": [".git"]}
BUBBLEWRAP = pytest.param("bubblewrap", marks=pytest.mark.slow)
IN_AN_IMAGE = [pytest.param(runtime, marks=pytest.mark.docker) for runtime in ("docker", "native")]


@pytest.fixture(scope="module", params=[BUBBLEWRAP, *IN_AN_IMAGE])
def sh(request, tmp_path_factory):
    """Runs a script, which must not fail."""
    folder = tmp_path_factory.mktemp("home")
    env = {}
    if request.param == "bubblewrap":
        need(shutil.which("bwrap"), "bubblewrap")
        env = {"DOCKER_HOST": f"unix://{folder}/no-engine.sock"}

    def run(script, workspace, **spec):
        result = site.run("sh", "-ec", script, workspace=workspace, timeout=120, **spec)
        assert result.exit_code == 0, vars(result)
        assert result.isolation == request.param
        result.warning = (result.warning or "").partition("This ran under bubblewrap")[0]
        return result

    with site_for("cold", folder, "docker" if env else request.param, **env) as site:
        yield run


def relative_worktree(top):
    tree = worktree(top, "main/.trees/tree")
    (tree / ".git").write_text("gitdir: ../../.git/worktrees/tree\n")
    (top / "main/.git/worktrees/tree/gitdir").write_text("../../../.trees/tree/.git\n")
    return tree


def worktree_in_a_bare_repository(top):
    git(top, "clone", "--bare", repository(top / "main"), "bare.git")
    for name in ("trees/tree", "other"):
        git(top / "bare.git", "worktree", "add", name)
    (top / "bare.git/other/private").write_text("of another worktree\n")
    return top / "bare.git/trees/tree"


def submodule(top):
    git(repository(top / "main"), "submodule", "add", repository(top / "library"), "vendor/library")
    git(top / "main", "commit", "-m", "second")
    return top / "main/vendor/library"


def sparse_submodule(top):
    git(tree := submodule(top), "sparse-checkout", "set", "docs")
    return tree


def worktree_with_a_submodule(top):
    submodule(top)
    git(top / "main", "worktree", "add", top / "tree")
    git(top / "tree", "submodule", "update", "--init")
    return top / "tree"


def separate(top):
    return repository(top / "tree", f"--separate-git-dir={top}/apart")


def separate_inside(top):
    tree = repository(top / "tree", files={".gitignore": ".store\n"})
    git(tree, "init", f"--separate-git-dir={tree}/.store")
    return tree


LAYOUTS = (
    *(worktree, relative_worktree, worktree_in_a_bare_repository, worktree_with_a_submodule),
    *(submodule, sparse_submodule, separate, separate_inside),
)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_git_reads_a_folder_that_lies_elsewhere_and_commits_only_if_unprotected(sh, tmp_path, layout):
    tree = layout(tmp_path)
    pointer = (tree / ".git").read_text()
    (tree / "code").write_text("two\n")
    (tree / ".env.test").write_text("MODE=uncommitted\n")
    script = """
        git status --short; git log --format=%s | tail -1; git diff | tail -1; cat .env.test
        for path in .git $(git rev-parse --git-dir --git-common-dir); do test ! -w $path; done
        grep -rlsE 'uncommitted|^of (the main|another)' /.stockade /workspace || true
    """
    result = sh(script, tree)
    assert (result.stdout, result.stderr, result.warning) == (" M code\nfirst\n+two\nMODE=test\n", "", "")
    assert sh("git commit -qam mine; git status --short", tree, **COMMIT).stdout == ""
    assert git(tree, "show", "--format=%s", "--name-only") == "mine\n\ncode\n"
    assert (git(tree, "status", "--short"), (tree / ".git").read_text()) == (" M .env.test\n", pointer)


def test_housekeeping_in_a_worktree_spares_it_and_the_others(sh, tmp_path):
    tree = worktree(tmp_path)
    git(tree, "worktree", "add", tmp_path / "other")
    sh("git switch -qc new; git config a.b c; git worktree prune; git gc -q", tree, **COMMIT)
    assert [git(folder, "status", "-sb") for folder in (tree, tmp_path / "other")] == ["## new\n", "## other\n"]


# The host decides this, before any runner is asked.
@pytest.mark.parametrize("sh", [BUBBLEWRAP], indirect=True)
@pytest.mark.parametrize(
    ("layout", "named", "reason"),
    [
        (worktree, "main/.git", "another checkout's"),
        (worktree, "main/.git/worktrees/tree", "git worktree repair"),
        (worktree, "main", "which is not one"),
        (worktree, "gone", "which is not one"),
        (worktree_in_a_bare_repository, "bare.git", "a bare repository"),
        (submodule, "main/.git/modules/vendor/library", "another working tree"),
        (separate, "apart", "config core.worktree"),
    ],
)
def test_a_git_file_that_names_anothers_folder_mounts_nothing(sh, tmp_path, layout, named, reason):
    shutil.copytree(layout(tmp_path), copy := tmp_path / "copy")
    (copy / ".git").write_text(f"gitdir: {tmp_path / named}\n")
    result = sh("test ! -e /.stockade/git; cat .env.test", copy, **COMMIT)
    assert result.stdout == ""
    assert "its folder is not mounted" in result.warning
    assert reason in result.warning


def test_a_separate_folder_without_an_index_is_mounted_once_it_names_the_workspace(sh, tmp_path):
    git(tmp_path, "init", f"--separate-git-dir={tmp_path}/apart", tree := tmp_path / "a tree")
    subprocess.run(sh("true", tree).warning.split("`")[1], shell=True, check=True)
    assert sh("git status -sb", tree).stdout == "## No commits yet on main\n"


def test_the_mount_rules_hold_for_a_git_folder(sh, tmp_path):
    git(tmp_path, "init", f"--separate-git-dir={os.environ['STOCKADE_HOME']}/apart", "tree")
    git(tree := tmp_path / "tree", "config", "core.worktree", tree)
    assert "overlaps Stockade's state folder" in sh("test ! -e /.stockade/git", tree).warning


def test_borrowed_objects_are_named_and_the_remedy_works(sh, tmp_path):
    git(tmp_path, "clone", "--shared", repository(tmp_path / "main"), tree := tmp_path / "tree")
    assert f"borrows objects from '{tmp_path}/main/.git/objects'" in sh("true", tree).warning
    git(tree, "repack", "-a", "-d")
    (tree / ".git/objects/info/alternates").unlink()
    result = sh("git log --format=%s", tree)
    assert (result.stdout, result.warning) == ("first\n", "")


@pytest.mark.parametrize("spec", [{}, COMMIT, {"read_only": True}], ids=["protected", "unprotected", "read-only"])
def test_a_clean_tree_is_clean(sh, tmp_path, spec):
    files = {".env.ci": "A=1\r\n", ".gitattributes": ".env.ci text eol=crlf\n", ".env.empty": "", ".gitignore": ".env"}
    tree = repository(tmp_path / "tree", files=files | {"settings": "B=2\n"})
    (tree / ".env.test").chmod(0o755)
    (tree / ".env.linked").symlink_to("settings")
    git(tree, "add", "-A")
    git(tree, "commit", "-m", "second")
    (tree / ".env").write_text("KEY=secret\n")
    assert sh("git status --short; git diff; cat .env*", tree, **spec).stdout == "A=1\r\nB=2\nMODE=test\n"


def test_no_mask_is_committed_or_stashed_and_the_host_keeps_its_edits(sh, tmp_path):
    tree = repository(tmp_path / "tree", files={".env.empty": ""})
    secrets = {name: f"KEY=secret of {name}\n" for name in (".env", ".env.a b[1]", ".env.empty", ".env.test")}
    for name, text in secrets.items():
        (tree / name).write_text(text)
    script = """
        cat .env*; echo two > code; touch new; git stash -qu; git status --short; git stash pop -q
        git add -A; git commit -qam mine; git status --short
        git init -q /tmp/other; cd /tmp/other; touch .env; git add .env
    """
    assert sh(script, tree, **COMMIT).stdout == "MODE=test\n"
    assert git(tree, "show", "--format=", "--name-only") == "code\nnew\n"
    assert {name: (tree / name).read_text() for name in secrets} == secrets
    assert git(tree, "diff", "--name-only") == ".env.empty\n.env.test\n"


@pytest.mark.parametrize("add", ["git add -f .env", "echo '!.env' > .gitignore; git add -A", "git commit -am x"])
def test_a_mask_that_git_is_told_to_add_is_refused(sh, tmp_path, add):
    tree = repository(tmp_path / "tree")
    (tree / ".env").write_text("KEY=secret\n")
    if "commit" in add:
        git(tree, "add", "--intent-to-add", ".env")
    assert "would be committed empty" in sh(f"if {add}; then false; fi", tree, **COMMIT).stderr


def test_a_repository_that_the_command_makes_leaves_masks_out(sh, tmp_path):
    for name in (".env", "code"):
        (tmp_path / name).write_text("text\n")
    assert sh("git init -q; git add -A; git ls-files", tmp_path).stdout == "code\n"


def test_a_checkout_replaces_an_unedited_file_and_never_undoes_a_commit_for_an_edited_one(sh, tmp_path):
    tree = repository(tmp_path / "tree")
    git(tree, "switch", "-c", "next")
    (tree / ".env.test").write_text("MODE=the next\n")
    git(tree, "commit", "-am", "second")
    assert sh("git reset -q --hard; git switch -q main; cat .env.test", tree, **COMMIT).stdout == "MODE=test\n"
    (tree / ".env.test").write_text("MODE=secret\n")
    sh("git switch -q next || true; echo two > code; git commit -qam mine", tree, **COMMIT)
    assert git(tree, "show", "--format=", "--name-only", "next") == "code\n"
    assert (tree / ".env.test").read_text() == "MODE=secret\n"


def test_another_users_worktree(sh, tmp_path):
    need(os.geteuid() == 0, "root, to act for another user")
    tree = worktree(tmp_path)
    (tree / ".env.test").write_text("MODE=secret\n")
    subprocess.run(["chown", "-R", "4321:4322", tree], check=True)
    # bubblewrap runs as the owner, who must be able to reach the workspace.
    modes = {folder: folder.stat().st_mode for folder in (tmp_path, *tmp_path.parents) if "pytest" in str(folder)}
    try:
        for folder, mode in modes.items():
            folder.chmod(mode | 0o011)
        assert "different owners" in sh("true", tree).warning
        subprocess.run(["chown", "-R", "4321:4322", tmp_path / "main"], check=True)
        assert sh("cat .env.test; echo two > code; git commit -qam mine", tree, **COMMIT).stdout == "MODE=test\n"
    finally:
        for folder, mode in modes.items():
            folder.chmod(mode)
    assert {path.lstat().st_uid for path in (tmp_path / "main").rglob("*")} == {4321}
