"""Shows a run the git folder of a worktree or submodule, which lies outside its workspace.

The folder gets a fixed place, and the files that hold paths of the host are covered with ones that hold the run's.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from stockade.loading.secret_files import dotenv_files
from stockade.plan import profile
from stockade_supervisor.workspaces.git import untrusted
from stockade_supervisor.workspaces.git.ownership import Foreign, working_tree, working_tree_settings
from stockade_supervisor.workspaces.git.plumbing import Repository
from stockade_supervisor.workspaces.pins import GIT_FOLDER
from stockade_supervisor.workspaces.view import View

# Any other folder is hidden: people keep their worktrees inside a bare repository.
_GITS_OWN = {
    *("branches", "hooks", "info", "lfs", "logs", "modules", "objects", "refs", "reftable", "remotes", "rr-cache"),
    *("worktrees", "rebase-apply", "rebase-merge", "sequencer"),
}


def seen_at(path: Path, root: Path, repository: Repository) -> str:
    """Where the run sees a path of the workspace or of its git folder."""
    if path.is_relative_to(root):
        return str(Path(profile.WORKSPACE, path.relative_to(root)))
    return _in_git_folder(path, repository)


def _in_git_folder(path: Path, repository: Repository) -> str:
    return str(Path(GIT_FOLDER, path.relative_to(repository.common)))


def show(view: View, root: Path, repository: Repository, *, read_only: bool) -> None:
    """Raises Foreign or Unreadable, and has then shown nothing."""
    own, common = repository.own, repository.common
    outside = not common.is_relative_to(root)
    hidden = list(_working_folders(common)) if outside else []
    if own in hidden or (root.is_relative_to(common) and not any(map(root.is_relative_to, hidden))):
        raise Foreign(f"The workspace lies among git's own files in {common}. Move it with `git worktree move`.")
    covers = dict(_pointers(root, repository))
    if outside:
        view.bind(common, GIT_FOLDER, read_only=read_only)
        for other in [] if read_only else untrusted.folders(common / "worktrees"):
            # `git gc` removes the record of a worktree whose path is gone, so each names a path that the run has.
            if other not in (own, *hidden) and untrusted.read(link := other / "gitdir"):
                covers[link] = os.fsencode(seen_at(link, root, repository))
        for folder in hidden:
            view.cover_folder(folder, _in_git_folder(folder, repository))
        covers |= {file: b"" for file in dotenv_files(common) if not file.is_symlink()}
    for file, content in covers.items():
        view.cover(file, seen_at(file, root, repository), content)


def borrowed_objects(repository: Repository, targets: Iterable[str]) -> list[str]:
    """The alternates that no mount provides. Nothing in them points back, so Stockade never mounts them itself."""
    lines = untrusted.read_line(repository.common / "objects/info/alternates").splitlines()
    named = [line for line in lines if line and not line.startswith("#")]
    return [line for line in named if not any(map(Path(line).is_relative_to, targets))]


def _working_folders(common: Path) -> Iterator[Path]:
    yield from (folder for folder in untrusted.folders(common) if folder.name not in _GITS_OWN)
    yield from (folder for folder in untrusted.folders(common / "worktrees") if os.path.lexists(folder / ".git"))


def _pointers(root: Path, repository: Repository) -> Iterator[tuple[Path, bytes]]:
    """Each file that ties a working tree to its git folder, and what it must say in the run."""
    own = repository.own
    if own != repository.common:
        yield own / "gitdir", os.fsencode(f"{profile.WORKSPACE}/.git\n")
        if os.path.isabs(untrusted.read_line(own / "commondir")):
            yield own / "commondir", b"../..\n"
    trees = {own: root} | {module: tree for module in _modules(own / "modules") if (tree := working_tree(module))}
    for folder, tree in trees.items():
        if tree.is_relative_to(root) and untrusted.read(tree / ".git"):
            yield tree / ".git", os.fsencode(f"gitdir: {seen_at(folder, root, repository)}\n")
            for config in working_tree_settings(folder):
                yield config, _with_working_tree(config, seen_at(tree, root, repository))


def _modules(parent: Path, depth: int = 16) -> Iterator[Path]:
    """The git folders of submodules, and of theirs. A submodule's name may have slashes."""
    for folder in untrusted.folders(parent) if depth else ():
        if is_module := os.path.isfile(folder / "HEAD"):
            yield folder
        yield from _modules(folder / "modules" if is_module else folder, depth - 1)


def _with_working_tree(config: Path, tree: str) -> bytes:
    """Of two values the last counts. Git does not take this setting from an include, or from `-c`."""
    quoted = tree.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return untrusted.read(config) + os.fsencode(f'\n[core]\n\tworktree = "{quoted}"\n')
