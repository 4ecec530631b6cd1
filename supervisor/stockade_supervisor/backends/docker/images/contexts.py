"""Build contexts of Stockade's own images. Their content decides their tags."""

import functools
import hashlib
import io
import tarfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from stockade.host import assets
from stockade_supervisor.backends.docker.images import base, downloads, installation
from stockade_supervisor.files import package_folder


class Context(NamedTuple):
    """The files of one of Stockade's images, and the tag that they give."""

    reference: str
    archive: bytes


def _gate_files() -> dict[str, bytes]:
    folders = {package: package_folder(package) for package in ("stockade_egress", "h11")}
    return {
        f"lib/{package}/{file.relative_to(folder)}": file.read_bytes()
        for package, folder in folders.items()
        for file in folder.rglob("*.py")
    }


def _pod_gate_files() -> dict[str, bytes]:
    return _gate_files() | _assets("pod-gate", "install-packages.sh", "shield.c")


def _assets(image: str, *names: str) -> dict[str, bytes]:
    return {name: (assets.folder("images") / image / name).read_bytes() for name in names}


def _supervisor_files() -> dict[str, bytes]:
    files = {f"lib/{path}": content for path, content in installation.files().items()}
    return files | {"requirements.txt": "\n".join(installation.requirements()).encode()}


_FILES: dict[str, Callable[[], dict[str, bytes]]] = {
    "agent": dict,
    "gate": _gate_files,
    "pod-gate": _pod_gate_files,
    "supervisor": _supervisor_files,
}
_DOWNLOADS: dict[str, dict[str, Callable[[], list[Path]]]] = {
    "pod-gate": {
        "fetched": lambda: downloads.debian_packages("nftables", "busybox-static"),
        "fetched-compiler": lambda: downloads.debian_packages("gcc", "libc6-dev", "libseccomp-dev"),
    },
    "supervisor": {"fetched": lambda: downloads.wheels(*installation.requirements())},
}
"""By image, and by the folder of its context that holds them."""


@functools.cache
def context(name: str) -> Context:
    files = _assets(name, "Dockerfile") | _FILES[name]()
    digest = hashlib.sha256(base.VERSION.encode())
    for path, content in sorted(files.items()):
        digest.update(f"{path}\0{len(content)}\0".encode() + content)
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        _add(archive, files)
        for place in _DOWNLOADS.get(name, ()):
            folder = tarfile.TarInfo(place)
            folder.type, folder.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(folder)
    return Context(f"stockade/{name}:{digest.hexdigest()[:12]}", buffer.getvalue())


def offline_archive(name: str) -> bytes:
    """The context with what its build would download. The caller holds the build lock."""
    buffer = io.BytesIO(context(name).archive)
    with tarfile.open(fileobj=buffer, mode="a") as archive:
        for place, fetch in _DOWNLOADS.get(name, {}).items():
            _add(archive, {f"{place}/{file.name}": file.read_bytes() for file in fetch()})
    return buffer.getvalue()


def _add(archive: tarfile.TarFile, files: Mapping[str, bytes]) -> None:
    for path, content in sorted(files.items()):
        entry = tarfile.TarInfo(path)
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
