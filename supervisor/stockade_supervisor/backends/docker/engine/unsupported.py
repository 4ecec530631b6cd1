"""Recognises engines that answer as Docker does, but on which Stockade cannot keep its promises."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stockade.errors import Refused

_SELINUX_MODE = Path("/sys/fs/selinux/enforce")
_PODMAN = (
    "This engine is Podman, which Stockade does not support: it imitates Docker's API, but not the networks and "
    "limits that sandboxes rely on. Install Docker Engine, point DOCKER_HOST at its socket, and run "
    "`stockade supervisor stop`."
)
_DESKTOP = (
    "This engine is Docker Desktop, which Stockade does not support: its containers run in a virtual machine, away "
    "from this host's files and networks. Install Docker Engine on this host, choose it with "
    "`docker context use default`, and run `stockade supervisor stop`."
)
_SNAP = (
    "This engine is Docker's snap, which Stockade does not support: its confinement hides the folders that sandboxes "
    "mount. Save what it holds, run `sudo snap remove docker`, and install Docker Engine from your distribution's "
    "packages or from Docker's."
)
_SELINUX = (
    "This engine enforces SELinux labels, which Stockade does not support: containers could not read the folders "
    'that it mounts. Start dockerd without --selinux-enabled ("selinux-enabled": false in daemon.json), which '
    "lifts the labels from all of its containers, or use another host."
)


def check_version(version: Mapping[str, Any]) -> None:
    """Raises Refused for Podman, whose other answers are not to be trusted. Takes the answer to /version."""
    if any("podman" in part.get("Name", "").lower() for part in version.get("Components") or ()):
        raise Refused(_PODMAN)


def reason(version: Mapping[str, Any], info: Mapping[str, Any], selinux_mode: Path = _SELINUX_MODE) -> str | None:
    """Why nothing may be started on the engine that gave these answers to /version and /info, with the way out."""
    system, platform = info.get("OperatingSystem") or "", (version.get("Platform") or {}).get("Name") or ""
    if "BuildahVersion" in info:
        return _PODMAN
    if "Docker Desktop" in system or "Docker Desktop" in platform:
        return _DESKTOP
    # The snap sees its own base as the system, wherever its data has been moved to.
    if system.startswith("Ubuntu Core") or (info.get("DockerRootDir") or "").startswith("/var/snap/docker/"):
        return _SNAP
    if "name=selinux" in (info.get("SecurityOptions") or ()) and not _is_permissive(selinux_mode):
        return _SELINUX
    return None


def _is_permissive(selinux_mode: Path) -> bool:
    with contextlib.suppress(OSError):
        return selinux_mode.read_text().strip() == "0"
    return False
