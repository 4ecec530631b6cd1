"""Finds the git folder that a workspace's `.git` file names, and makes sure that it belongs to that workspace.

An earlier run could have written the file. So the proof has to come from the folder that it names.
"""

import contextlib
import os
import shlex
from pathlib import Path

from stockade_supervisor.workspaces.git import plumbing, untrusted
from stockade_supervisor.workspaces.git.plumbing import Repository

_LOW_BITS = 0xFFFFFFFF


class Foreign(Exception):
    """The folder is not shown to be this workspace's. The text says why."""


def named_repository(root: Path, uid: int, gid: int) -> Repository:
    """Raises Foreign or Unreadable."""
    line = untrusted.read_line(root / ".git")
    if not line.startswith("gitdir: "):
        raise Foreign("The file .git does not name one.")
    own = Path(os.path.realpath(root / line.removeprefix("gitdir: ")))
    linked = untrusted.read_line(own / "commondir")
    common = Path(os.path.realpath(own / linked))
    is_git = os.path.isfile(own / "HEAD") and all(os.path.isdir(common / name) for name in ("objects", "refs"))
    # A folder with a .git of its own is somebody's working tree, whatever else it holds.
    if not is_git or os.path.lexists(common / ".git") or (linked and own.parent != common / "worktrees"):
        raise Foreign(f"The file .git names {str(own)!r}, which is not one.")
    repository = Repository(own, common, uid, gid)
    if not common.is_relative_to(root):
        _require_proof(root, repository)
    return repository


def working_tree(folder: Path) -> Path | None:
    """Where a git folder's config says that its files are. No link is followed, since a run could have made it."""
    return next(iter(working_tree_settings(folder).values()), None)


def working_tree_settings(folder: Path) -> dict[Path, Path]:
    """Each file that sets core.worktree, with its value. The first counts."""
    named = {file: plumbing.setting(file, "core.worktree") for file in (folder / "config.worktree", folder / "config")}
    return {file: Path(os.path.normpath(folder / tree)) for file, tree in named.items() if tree}


def _require_proof(root: Path, repository: Repository) -> None:
    own = repository.own
    if repository.common.stat().st_uid != repository.uid:
        raise Foreign(f"{repository.common} and the workspace have different owners.")
    if own != repository.common:
        if os.path.normpath(own / untrusted.read_line(own / "gitdir")) != str(root / ".git"):
            raise Foreign(f"{own} belongs to another worktree. If you moved this one, run `git worktree repair` in it.")
    elif (tree := working_tree(own)) is not None:
        if tree != root:
            raise Foreign(f"{own} belongs to another working tree, which its core.worktree names.")
    elif own.name == ".git" or plumbing.setting(own / "config", "core.bare") == "true":
        raise Foreign(f"{own} is another checkout's, or a bare repository.")
    elif not _has_indexed(root, repository):
        raise Foreign(
            f"Nothing in {own} shows that it belongs to this workspace. If it does, run "
            f"`git -C {shlex.quote(str(root))} config core.worktree {shlex.quote(str(root))}`."
        )


def _has_indexed(root: Path, repository: Repository) -> bool:
    """`--separate-git-dir` leaves no link back. But the index has the inodes of the files that git has seen."""
    for path, seen in plumbing.indexed_files(repository).items():
        with contextlib.suppress(OSError), untrusted.held(root / path) as descriptor:
            found = os.fstat(descriptor)
            if (found.st_dev & _LOW_BITS, found.st_ino & _LOW_BITS) == seen:
                return True
    return False
