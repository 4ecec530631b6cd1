"""What a build without a network needs: the host fetches it from its package mirrors, and keeps it."""

import hashlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from stockade.errors import Unavailable
from stockade.host.home import tool_cache
from stockade_supervisor.backends.docker.images import base

_APT_REMEDY = "Run `sudo apt-get update`, and try again."


def debian_packages(*names: str) -> list[Path]:
    """These packages and all that they depend on. The caller holds the build lock."""

    def fetch(folder: Path) -> None:
        on_an_empty_system = ("--simulate", "--no-install-recommends", "--option=Dir::State::status=/dev/null")
        steps = run(folder, "apt-get", "install", *on_an_empty_system, *names)
        run(folder, "apt-get", "download", *re.findall(r"^Inst (\S+)", steps, re.MULTILINE))

    return _kept("debs", names, fetch)


def wheels(*requirements: str) -> list[Path]:
    """For the base image's Python, which is the distribution's and may not be this one. The caller holds the lock."""

    def fetch(folder: Path) -> None:
        about = run(folder, "apt-cache", "show", "--no-all-versions", "python3")
        python = "".join(re.findall(r"^Version: (\d+\.\d+)", about, re.MULTILINE)[:1])
        pip = (sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:", f"--python-version={python}")
        run(folder, *pip, *requirements, remedy="Check that pip reaches a package index.")

    return _kept("wheels", requirements, fetch)


def run(folder: Path, *argv: str, what: str = "an image's packages", remedy: str = _APT_REMEDY) -> str:
    """Return a package tool's output. Raises Unavailable with its last words."""
    try:
        return subprocess.run(argv, cwd=folder, capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        said = " ".join(str(getattr(error, "stderr", None) or error).split())[-300:]
        raise Unavailable(f"Cannot get {what} ({said}). {remedy}") from error


def _kept(kind: str, wanted: tuple[str, ...], fetch: Callable[[Path], None]) -> list[Path]:
    digest = hashlib.sha256(repr((base.VERSION, wanted)).encode()).hexdigest()
    folder = tool_cache() / f"{kind}-{digest[:12]}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            draft = Path(scratch, kind)
            draft.mkdir()
            fetch(draft)
            draft.rename(folder)
    return sorted(folder.iterdir())
