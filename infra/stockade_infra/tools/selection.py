"""Chooses a route and installs it once. An installation appears whole or not at all."""

import fcntl
import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from stockade.errors import Unavailable
from stockade.host.home import offline, tool_cache
from stockade_infra.tools import mirror, official
from stockade_infra.tools.programs import ProgramFailed, cli_version

Installer = Callable[[Path], Path]
"""Fills a folder and returns the Pulumi CLI, which may be one that the host already has."""

_RECEIPT = "installed.json"


@dataclass(frozen=True)
class Tools:
    route: str
    """`official` or `mirror`."""
    cli: Path
    version: str
    plugins: Path
    """Pulumi's plugin cache."""


def ensure_tools(
    notify: Callable[[str], None],
    *,
    install_official: Installer = official.install,
    install_mirror: Installer = mirror.install,
) -> Tools:
    if tools := installed():
        return tools
    root = _root()
    try:
        root.mkdir(parents=True, exist_ok=True)
        with open(root / "lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return installed() or _choose(notify, install_official, install_mirror)
    except ProgramFailed as error:
        raise Unavailable(str(error)) from error
    except OSError as error:
        raise Unavailable(
            f"Cannot install Pulumi in {root}: {error.strerror}. Set XDG_CACHE_HOME to a folder of yours."
        ) from error


def _choose(notify: Callable[[str], None], install_official: Installer, install_mirror: Installer) -> Tools:
    if offline():
        notify("Installing Pulumi from conda-forge. This happens once.")
    else:
        try:
            return _install("official", install_official)
        except ProgramFailed as error:
            notify(f"Cannot download Pulumi's own builds ({error}); using conda-forge's instead.")
    return _install("mirror", install_mirror)


def _root() -> Path:
    return tool_cache() / "pulumi"


def _folder(route: str) -> Path:
    release = version("pulumi_docker") if route == "official" else mirror.RELEASE
    return _root() / f"{route}-{release}"


def installed() -> Tools | None:
    """An earlier fallback counts too, so that a locked-down host does not wait for a download each time."""
    for route in ("mirror",) if offline() else ("official", "mirror"):
        if tools := _read(route):
            return tools
    return None


def _read(route: str) -> Tools | None:
    folder = _folder(route)
    try:
        receipt = json.loads((folder / _RECEIPT).read_bytes())
        tools = Tools(route, folder / receipt["cli"], receipt["version"], folder / "plugins")
        return tools if tools.cli.is_file() else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _install(route: str, installer: Installer) -> Tools:
    draft, folder = _root() / "draft", _folder(route)
    shutil.rmtree(draft, ignore_errors=True)
    (draft / "plugins").mkdir(parents=True)
    try:
        cli = installer(draft)
        place = cli.relative_to(draft) if cli.is_relative_to(draft) else cli
        (draft / _RECEIPT).write_text(json.dumps({"cli": str(place), "version": cli_version(cli)}))
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    tools = _read(route)
    assert tools
    return tools
