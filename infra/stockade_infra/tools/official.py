"""The official route: the host's own Pulumi or a release of it, and the official Docker plugin."""

import hashlib
import http.client
import platform
import re
import shutil
import tarfile
import tempfile
import urllib.request
from importlib.metadata import version
from pathlib import Path
from typing import IO

from stockade.host.home import tool_cache
from stockade_infra.tools.programs import ProgramFailed, cli_version, run

RELEASES = "https://github.com/pulumi/pulumi/releases/download"
OLDEST = (3, 125)
_ARCHITECTURES = {"x86_64": "x64", "aarch64": "arm64"}
_SILENCE_SECONDS = 15


def install(folder: Path, releases: str = RELEASES) -> Path:
    cli = _on_path() or _download(folder / "bin", releases)
    plugin = ["resource", "docker", version("pulumi_docker")]
    run([cli, "plugin", "install", *plugin], {"PULUMI_HOME": str(folder)}, timeout=300)
    return cli


def _on_path() -> Path | None:
    found = shutil.which("pulumi")
    # After `stockade env`, PATH may lead to the mirror route's CLI, which has the bridge beside it.
    if not found or Path(found).resolve().is_relative_to(tool_cache().resolve()):
        return None
    cli = Path(found).absolute()
    try:
        numbers = tuple(map(int, re.findall(r"\d+", cli_version(cli))[:2]))
    except ProgramFailed:
        return None
    return cli if OLDEST <= numbers < (4,) else None


def _download(folder: Path, releases: str) -> Path:
    release = version("pulumi")
    name = f"pulumi-v{release}-linux-{_ARCHITECTURES.get(platform.machine(), platform.machine())}.tar.gz"
    try:
        with _open(f"{releases}/v{release}/pulumi-{release}-checksums.txt") as listing:
            sums = [line.split() for line in listing.read().decode().splitlines()]
        with tempfile.TemporaryFile(dir=folder.parent) as archive:
            with _open(f"{releases}/v{release}/{name}") as source:
                shutil.copyfileobj(source, archive)
            archive.seek(0)
            if [hashlib.file_digest(archive, "sha256").hexdigest(), name] not in sums:
                raise ProgramFailed(f"{name} does not match its checksum")
            archive.seek(0)
            _unpack(archive, folder)
    except (OSError, UnicodeError, http.client.HTTPException, tarfile.TarError) as error:
        raise ProgramFailed(str(error)) from error
    return folder / "pulumi"


def _open(url: str) -> IO[bytes]:
    response: IO[bytes] = urllib.request.urlopen(url, timeout=_SILENCE_SECONDS)
    return response


def _unpack(archive: IO[bytes], folder: Path) -> None:
    """Only base names are used, so that no entry can land outside the folder."""
    folder.mkdir()
    with tarfile.open(fileobj=archive) as tar:
        for member in tar:
            if member.isfile() and (source := tar.extractfile(member)):
                target = folder / Path(member.name).name
                with target.open("wb") as out:
                    shutil.copyfileobj(source, out)
                target.chmod(0o755)
