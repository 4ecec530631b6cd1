"""Prometheus for hosts with package mirrors only: Debian's files, fetched on the host, on the base image."""

import asyncio
import functools
import hashlib
import io
import os
import re
import tarfile
import tempfile
from pathlib import Path

from stockade.host import assets
from stockade_supervisor.backends.base import Notify
from stockade_supervisor.backends.docker.engine import Engine
from stockade_supervisor.backends.docker.images import base, downloads

_PROGRAM = "usr/bin/prometheus"
_WEB = "usr/share/prometheus"
# 200 MB of variants that no page loads.
_UNUSED = re.compile(r"/moment-timezone/(?!moment-timezone-with-data\.min\.js$)")
_WEB_PACKAGE = re.compile(r"^(?:libjs|fonts|node)-\S+$", re.MULTILINE)


async def debian_prometheus(engine: Engine, notify: Notify) -> str:
    """Return the image's reference. It is built once for all homes."""
    dockerfile = assets.folder("images") / "prometheus/Dockerfile"
    digest = hashlib.sha256(base.VERSION.encode() + dockerfile.read_bytes()).hexdigest()
    reference = f"stockade/prometheus:{digest[:12]}"
    if await engine.images.inspect(reference):
        return reference
    notify("Building Prometheus from this host's package mirrors. This happens once.")
    context = await asyncio.to_thread(build_context, dockerfile)
    if not await engine.images.inspect(base.REFERENCE):
        with (await base.root_archive()).open("rb") as root:
            await engine.images.import_root(root, base.REFERENCE)
    await engine.images.build(context, reference, {"BASE": base.REFERENCE}, network=False)
    return reference


def build_context(dockerfile: Path, installed: Path = Path("/")) -> bytes:
    """From the installed package if there is one, or else from a download, which needs no root."""
    buffer = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        present = (installed / _PROGRAM).is_file() and (installed / _WEB).is_dir()
        root = installed if present else _download(Path(folder))
        archive.add(dockerfile, "Dockerfile")
        archive.add(root / _PROGRAM, _PROGRAM, filter=_public)
        for parent, _, names in os.walk(root / _WEB, followlinks=True):
            for file in (Path(parent, name) for name in names):
                if file.is_file() and not _UNUSED.search(str(file)):
                    archive.add(file, str(file.relative_to(root)), filter=_public)
    return buffer.getvalue()


def _public(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.mode |= 0o444
    return entry


def _download(folder: Path) -> Path:
    remedy = "Run `sudo apt-get update`, or name an image with --prometheus-image."
    run = functools.partial(downloads.run, folder, what="the prometheus package", remedy=remedy)
    needed = run("apt-cache", "depends", "--recurse", "--important", "prometheus")
    run("apt-get", "download", "prometheus", *_WEB_PACKAGE.findall(needed))
    for package in folder.glob("*.deb"):
        run("dpkg-deb", "--extract", package.name, "root")
    return folder / "root"
