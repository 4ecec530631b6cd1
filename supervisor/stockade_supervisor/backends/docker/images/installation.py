"""This installation of Stockade as the files of an image, whether it is a checkout or a wheel."""

import re
from importlib import metadata
from pathlib import Path

from stockade.host import assets
from stockade_supervisor.files import package_folder

_PACKAGES = ("stockade", "stockade_cli", "stockade_egress", "stockade_infra", "stockade_supervisor", "h11")
_WANTED = re.compile(r"""(?P<range>(?P<name>[\w.-]+)[^;]*?)\s*(;\s*extra == ['"]kubernetes['"])?""")


def files() -> dict[str, bytes]:
    """By their paths in a folder that Python imports from."""
    folders = {package: package_folder(package) for package in _PACKAGES}
    folders |= {f"stockade/_assets/{name}": assets.folder(name) for name in ("images", "dashboards")}
    found = {
        f"{place}/{file.relative_to(folder)}": file.read_bytes()
        for place, folder in folders.items()
        for file in folder.rglob("*")
        if file.is_file() and not _is_litter(file.relative_to(folder))
    }
    version = metadata.version("stockade")
    about = f"Metadata-Version: 2.1\nName: stockade\nVersion: {version}\n"
    return found | {f"stockade-{version}.dist-info/METADATA": about.encode()}


def requirements() -> list[str]:
    """With the `kubernetes` extra, at the versions that are installed here. `down` and `doctor` import Pulumi."""
    wanted = filter(None, map(_WANTED.fullmatch, metadata.requires("stockade") or ()))
    return sorted(_pinned(each["name"]) or each["range"] for each in wanted)


def _pinned(name: str) -> str | None:
    try:
        return f"{name}=={metadata.version(name)}"
    except metadata.PackageNotFoundError:
        return None


def _is_litter(path: Path) -> bool:
    """Hidden files include a stray .env, which must never reach a registry."""
    return any(part == "__pycache__" or part.startswith(".") for part in path.parts)
