"""Works out what a run sees of the host: its workspace, the protected paths in it, and its mounts."""

import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from stockade import assets
from stockade.dotenv_files import dotenv_files
from stockade.errors import InvalidInput
from stockade.plan import Mount, profile
from stockade.plan.run import Workplace
from stockade.run_spec import RunSpec
from stockade_supervisor.commands.pins import identity, in_workspace
from stockade_supervisor.files import write_identity
from stockade_supervisor.images.contexts import package_folder
from stockade_supervisor.mount_rules import require_read_only
from stockade_supervisor.services import Services

_PACKAGES = ("stockade", "stockade_cli", "stockade_egress", "stockade_infra", "stockade_supervisor")


@functools.cache
def _installation() -> frozenset[Path]:
    """A command that could write here would run on the host at Stockade's next start."""
    folders = {package_folder(package).parent for package in _PACKAGES} | {assets.folder("images")}
    return frozenset(folders | ({Path(sys.prefix).resolve()} if sys.prefix != sys.base_prefix else set()))


def identity_folder(services: Services, uid: int, gid: int) -> Path:
    folder = services.home.path / "identities" / f"{uid}-{gid}"
    write_identity(folder, uid, gid)
    return folder


def survey(services: Services, spec: RunSpec, homes: tuple[str, ...]) -> tuple[Workplace, list[str]]:
    """Return the place and any warnings. Raises for a path that is missing or refused."""
    uid = gid = profile.AGENT_UID
    mounts: list[Mount] = []
    warnings: list[str] = []
    roots = [(services.mount_rules.check(mount.source, "mount", homes), mount.target) for mount in _present(spec)]
    mounts += [Mount(str(path), target) for path, target in roots]
    if spec.workspace is not None:
        root = services.mount_rules.check(spec.workspace, "workspace", homes)
        if not root.is_dir():
            raise InvalidInput(f"The workspace {spec.workspace} is not a folder. Name the folder that holds it.")
        uid, gid = (owner := root.stat()).st_uid, owner.st_gid
        roots.append((root, profile.WORKSPACE))
        mounts += _workspace_mounts(spec, root, warnings)
    require_read_only(Path(mount.source) for mount in mounts if mount.read_only)
    masks: dict[str, Path] = {}
    if ".env" not in spec.unprotect:
        for root, target in roots:
            found = filter(None, (_inside(root, file, warnings) for file in dotenv_files(root)))
            masks |= {f"{target}/{file.relative_to(root)}": file for file in found}
    empty = str(identity_folder(services, uid, gid) / "empty")
    covered = {mount.source: in_workspace(mount) for mount in mounts} | dict.fromkeys(map(str, masks.values()), True)
    files = tuple((path, identity(path, covered=is_covered)) for path, is_covered in covered.items())
    return Workplace(uid, gid, (*mounts, *(Mount(empty, target) for target in masks)), files), warnings


def _present(spec: RunSpec) -> Iterator[Mount]:
    return (Mount(m.source, m.target) for m in spec.mounts if not m.optional or os.path.exists(m.source))


def _workspace_mounts(spec: RunSpec, root: Path, warnings: list[str]) -> list[Mount]:
    installed = any(root.is_relative_to(folder) for folder in _installation())
    if spec.read_only or installed:
        if not spec.read_only:
            warnings.append("The workspace is part of Stockade's own installation, so it is read-only.")
        return [Mount(str(root), profile.WORKSPACE)]
    protected = {folder for folder in _installation() if folder.is_relative_to(root) and folder.exists()}
    if ".git" not in spec.unprotect and (git := _inside(root, root / ".git", warnings)):
        protected.add(git)
    protected = {path for path in protected if protected.isdisjoint(path.parents)}
    # A mount point cannot be renamed. Without that, a protected folder could be moved aside with its parent.
    pinned = {parent for path in protected for parent in path.parents if parent.is_relative_to(root)} | {root}
    return [
        Mount(str(path), str(Path(profile.WORKSPACE, path.relative_to(root))), read_only=path in protected)
        for path in sorted(pinned | protected)
    ]


def _inside(root: Path, path: Path, warnings: list[str]) -> Path | None:
    """What to protect for this name. A link that leads out of the folder leads nowhere in the container."""
    if not path.is_symlink():
        return path if path.exists() else None
    real = Path(os.path.realpath(path))
    inside = real != root and real.is_relative_to(root) and real.exists()
    if inside or path.name == ".git":
        warnings.append(f"{path.name} is a link, and a command can replace a link. Only its target is protected.")
    return real if inside else None
