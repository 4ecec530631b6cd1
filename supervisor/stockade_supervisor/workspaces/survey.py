"""Works out what a run sees of the host: its workspace, the protected paths in it, and its mounts."""

import asyncio
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path

from stockade.errors import InvalidInput
from stockade.host import assets
from stockade.host.home import Home
from stockade.loading.secret_files import dotenv_files
from stockade.plan import profile
from stockade.plan.run import Workplace
from stockade.spec.run import RunSpec
from stockade_supervisor.files import package_folder, write_identity
from stockade_supervisor.workspaces.git import folders, masks
from stockade_supervisor.workspaces.git.ownership import Foreign, named_repository
from stockade_supervisor.workspaces.git.plumbing import Repository, Unreadable
from stockade_supervisor.workspaces.mount_rules import MountRules, require_read_only
from stockade_supervisor.workspaces.view import View

_PACKAGES = ("stockade", "stockade_cli", "stockade_egress", "stockade_infra", "stockade_supervisor")
_Check = Callable[[str, str], Path]


@functools.cache
def installed_folders() -> frozenset[Path]:
    """A command that could write here would run on the host at Stockade's next start."""
    found = {package_folder(package).parent for package in _PACKAGES} | {assets.folder("images")}
    return frozenset(found | ({Path(sys.prefix).resolve()} if sys.prefix != sys.base_prefix else set()))


class Workspaces:
    """Every path of the host that a run is to see passes through here."""

    def __init__(self, home: Home, rules: MountRules) -> None:
        self._home, self._rules = home, rules

    def identity_folder(self, uid: int, gid: int) -> Path:
        folder = self._home.path / "identities" / f"{uid}-{gid}"
        write_identity(folder, uid, gid)
        return folder

    async def survey(self, spec: RunSpec, homes: tuple[str, ...]) -> tuple[Workplace, list[str]]:
        """Return the place and any warnings. Raises for a path that is missing or refused."""
        if spec.workspace is None and not spec.mounts:
            return Workplace(), []
        if spec.workspace is None:
            return self._survey(spec, homes)
        # A repository can keep git busy, and must not hold up other commands' timeouts.
        return await asyncio.to_thread(self._survey, spec, homes)

    def _survey(self, spec: RunSpec, homes: tuple[str, ...]) -> tuple[Workplace, list[str]]:
        check = functools.partial(self._rules.check, homes=homes)
        mounts = {m.target: check(m.source, "mount") for m in spec.mounts if not m.optional or os.path.exists(m.source)}
        root = None if spec.workspace is None else check(spec.workspace, "workspace")
        if root and not root.is_dir():
            raise InvalidInput(f"The workspace {spec.workspace} is not a folder. Name the folder that holds it.")
        uid, gid = ((owner := root.stat()).st_uid, owner.st_gid) if root else (profile.AGENT_UID, profile.AGENT_UID)
        view = View(uid, gid, self.identity_folder(uid, gid))
        for target, source in mounts.items():
            view.bind(source, target)
            for file in _secrets(spec, source, view):
                view.cover(file, f"{target}/{file.relative_to(source)}")
        if root:
            _show_workspace(view, spec, root, check)
        place = view.place
        require_read_only(Path(mount.source) for mount in place.mounts if mount.read_only)
        return place, view.warnings


def _show_workspace(view: View, spec: RunSpec, root: Path, check: _Check) -> None:
    read_only = spec.read_only or _is_installed(root)
    if read_only and not spec.read_only:
        view.warnings.append("The workspace is part of Stockade's own installation, so it is read-only.")
    git_writable = ".git" in spec.unprotect and not read_only
    git = _inside(root, root / ".git", [] if read_only or git_writable else view.warnings)
    if read_only:
        view.bind(root, profile.WORKSPACE)
    else:
        _protect(view, root, [git] if git and not git_writable else [])
    repository = Repository(git, git, view.uid, view.gid) if git and git.is_dir() else None
    if git == root / ".git" and not repository:
        repository = _follow_git_file(view, root, check, writable=git_writable)
        if repository and repository.common.is_relative_to(root) and not (read_only or git_writable):
            _protect(view, root, [repository.common])
    if repository and (borrowed := folders.borrowed_objects(repository, [mount.target for mount in spec.mounts])):
        view.warnings.append(
            f"The repository borrows objects from {borrowed[0]!r}, which is not mounted, so git may fail. "
            "Mount that folder at the same path, or copy the objects in with `git repack -a -d`."
        )
    if secrets := _secrets(spec, root, view):
        # Where there is no .git, a command can make one.
        masks.mask(view, root, secrets, repository, can_commit=git_writable or not (git or read_only))


def _follow_git_file(view: View, root: Path, check: _Check, *, writable: bool) -> Repository | None:
    try:
        repository = named_repository(root, view.uid, view.gid)
        common = check(str(repository.common), "git folder")
        folders.show(view, root, repository, read_only=not writable or _is_installed(common))
    except (Foreign, InvalidInput) as reason:
        view.warnings.append(f"Git will not work here, since its folder is not mounted. {reason}")
    except Unreadable as reason:
        view.warnings.append(f"Git will not work here, since its folder could not be checked: {reason}.")
    else:
        return repository
    return None


def _is_installed(path: Path) -> bool:
    return any(map(path.is_relative_to, installed_folders()))


def _protect(view: View, root: Path, paths: list[Path]) -> None:
    """Mount the workspace writable, but for these paths and Stockade's installation."""
    protected = {*paths, *(folder for folder in installed_folders() if folder.is_relative_to(root) and folder.exists())}
    protected = {path for path in protected if protected.isdisjoint(path.parents)}
    # A mount point cannot be renamed. Without that, a protected folder could be moved aside with its parent.
    pinned = {parent for path in protected for parent in path.parents if parent.is_relative_to(root)} | {root}
    for path in sorted(pinned | protected):
        view.bind(path, str(Path(profile.WORKSPACE, path.relative_to(root))), read_only=path in protected)


def _secrets(spec: RunSpec, folder: Path, view: View) -> list[Path]:
    files = [] if ".env" in spec.unprotect else dotenv_files(folder)
    return [real for file in files if (real := _inside(folder, file, view.warnings))]


def _inside(root: Path, path: Path, warnings: list[str]) -> Path | None:
    """What to protect for this name. A link that leads out of the folder leads nowhere in the container."""
    if not path.is_symlink():
        return path if path.exists() else None
    real = Path(os.path.realpath(path))
    inside = real != root and real.is_relative_to(root) and real.exists()
    if inside or path.name == ".git":
        warnings.append(f"{path.name} is a link, and a command can replace a link. Only its target is protected.")
    return real if inside else None
