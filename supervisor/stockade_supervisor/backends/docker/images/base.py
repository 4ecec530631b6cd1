"""The base image for hosts with package mirrors only, bootstrapped from the host's own apt sources."""

import asyncio
import hashlib
import os
import platform
import re
import shutil
import tempfile
from pathlib import Path

from stockade.errors import Unavailable
from stockade.host.home import tool_cache

PUBLIC_BASE = "debian:bookworm-slim"
PACKAGES = (
    "python3,python3-pip,python3-venv,python-is-python3,git,curl,procps,ca-certificates,"
    "sudo,tzdata,netbase,media-types,locales"
)
_OPTIONS = (
    "--variant=apt",
    f"--include={PACKAGES}",
    "--dpkgopt=path-exclude=/usr/share/man/*",
    "--dpkgopt=path-exclude=/usr/share/locale/*",
    # The bootstrap copies these from the host. They name its mirrors, which may hold passwords, and its network.
    '--customize-hook=rm -rf "$1"/etc/apt/sources.list "$1"/etc/apt/sources.list.d/* '
    '"$1"/etc/resolv.conf "$1"/etc/hostname',
)
VERSION = hashlib.sha256(repr(_OPTIONS).encode()).hexdigest()[:12]
REFERENCE = f"stockade/base:{VERSION}"


def host_sources(suite: str, apt: Path = Path("/etc/apt")) -> list[Path]:
    """The apt source files that carry the distribution itself, and not some vendor's add-on."""
    files = [apt / "sources.list", *sorted(apt.glob("sources.list.d/*"))]
    name = re.escape(suite)
    pattern = re.compile(
        rf"^(deb\s.*\s{name}\s+main\b|Suites:.*\s{name}(\s.*)?\n(.+\n)*?Components:.*\smain\b)", re.MULTILINE
    )
    readable = (file for file in files if file.suffix in (".list", ".sources") and os.access(file, os.R_OK))
    return [file for file in readable if pattern.search(file.read_text(errors="replace"))]


async def root_archive() -> Path:
    """A tar file of the base's root, made once and kept in the tool cache. The caller holds the build lock."""
    archive = tool_cache() / f"base-{VERSION}.tar"
    if archive.exists():
        return archive
    if not shutil.which("mmdebstrap"):
        raise Unavailable(
            "Without a registry, the base image is built with mmdebstrap. Run: sudo apt-get install mmdebstrap"
        )
    suite = _suite()
    sources = host_sources(suite)
    if not sources:
        raise Unavailable(f"No file in /etc/apt names a mirror for {suite!r}. Add one, and try again.")
    with tempfile.TemporaryDirectory(dir=archive.parent) as folder:
        draft = Path(folder, "root.tar")
        process = await asyncio.create_subprocess_exec(
            *("mmdebstrap", *_OPTIONS, suite, str(draft), *map(str, sources)),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output, _ = await process.communicate()
        if process.returncode:
            lines = output.decode(errors="replace").splitlines()
            # apt gives the cause, such as a name that does not resolve, in a warning before the error.
            errors = [line for line in lines if line.startswith(("E:", "W: Failed"))][:3] or lines[-3:]
            raise Unavailable(
                f"mmdebstrap could not build the base image ({' '.join(errors)}). Check the apt mirrors. "
                "A user other than root needs the uidmap package, or root can run `make setup` once."
            )
        draft.rename(archive)
    return archive


def _suite() -> str:
    suite = platform.freedesktop_os_release().get("VERSION_CODENAME")
    if not suite:
        raise Unavailable(
            f"Only a host with apt can build the base image. Load {REFERENCE} from one that has, "
            "with `docker save` and `docker load`."
        )
    return suite
