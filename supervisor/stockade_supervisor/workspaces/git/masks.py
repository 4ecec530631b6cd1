"""Hides a workspace's .env files so that git sees no change in them, and cannot commit a mask."""

import contextlib
import os
import re
from pathlib import Path

from stockade.plan import profile
from stockade_supervisor.workspaces.git import plumbing, untrusted
from stockade_supervisor.workspaces.git.folders import seen_at
from stockade_supervisor.workspaces.git.plumbing import Repository, Staged, Unreadable
from stockade_supervisor.workspaces.view import View

_SETTINGS = "/.stockade/gitconfig"
_CONFIG = f"""\
[core]
excludesFile = {_SETTINGS}.ignore
attributesFile = {_SETTINGS}.attributes
[filter "stockade-refuse"]
clean = "echo stockade: %f is masked, and would be committed empty. Leave it out, or use --unprotect .env. >&2; false"
smudge = cat
required = true
[filter "stockade-keep"]
clean = git cat-file blob :%f
smudge = cat
required = true
"""


def mask(view: View, root: Path, files: list[Path], repository: Repository | None, *, can_commit: bool) -> None:
    """A tracked file shows what the index has, which git would show anyway. Any other reads as empty."""
    paths = {str(file.relative_to(root)): file for file in files}
    tracked: dict[str, Staged] = {}
    try:
        tracked.update(plumbing.staged(repository, tuple(paths)) if repository else {})
    except Unreadable as reason:
        view.warnings.append(f"Tracked .env files read as empty, since git's index could not be read: {reason}.")
    masked = {}
    for path, file in paths.items():
        view.watch(file)
        content, executable = tracked.get(path, Staged(b"", False))
        unedited = _unedited(file, content) if path in tracked else None
        # An unedited file holds no secret, and `git checkout` must be able to replace it.
        if unedited is None or not can_commit:
            view.cover(file, f"{profile.WORKSPACE}/{path}", unedited or content, executable=executable)
            masked[path] = "stockade-keep" if path in tracked else "stockade-refuse"
    if can_commit and masked:
        git_folder = seen_at(repository.own, root, repository) if repository else f"{profile.WORKSPACE}/.git"
        _keep_out_of_commits(view, masked, git_folder)


def _unedited(file: Path, staged: bytes) -> bytes | None:
    """The file's bytes, if they are the staged ones. A checkout may have given them Windows line ends."""
    with contextlib.suppress(OSError):
        found = untrusted.read(file)
        # A file that cannot be read seems empty.
        if len(found) == file.lstat().st_size and staged in (found, found.replace(b"\r\n", b"\n")):
            return found
    return None


def _keep_out_of_commits(view: View, filters: dict[str, str], git_folder: str) -> None:
    """Git ignores an untracked mask, and a filter refuses it where `add -f` or a `!` in .gitignore overrules that.
    A tracked one cannot follow a checkout, so its filter answers with whatever the index has by then."""
    view.provide(_SETTINGS, _CONFIG.encode())
    view.provide(f"{_SETTINGS}.ignore", "".join(f"/{_pattern(path)}\n" for path in filters).encode())
    attributes = "".join(f"/{_pattern(path)} filter={name}\n" for path, name in filters.items())
    view.provide(f"{_SETTINGS}.attributes", attributes.encode())
    # What `git -c` sets. It leaves GIT_CONFIG_COUNT to the caller, and other repositories as they are.
    view.env["GIT_CONFIG_PARAMETERS"] = f"'includeIf.gitdir:{_pattern(git_folder)}.path={_SETTINGS}'"


def _pattern(path: str) -> str:
    """Each of git's three syntaxes quotes differently, but in all of them a `?` matches one byte."""
    return re.sub(rb"[^\w./-]", b"?", os.fsencode(path)).decode()
