"""Build contexts of Stockade's own images. Their content decides their tags."""

import functools
import hashlib
import io
import tarfile
from typing import NamedTuple

from stockade.host import assets
from stockade_supervisor.backends.docker.images import base
from stockade_supervisor.files import package_folder

_PACKAGES = {"agent": (), "gate": ("stockade_egress", "h11")}


class Context(NamedTuple):
    """The files of one of Stockade's images, and the tag that they give."""

    reference: str
    archive: bytes


@functools.cache
def context(name: str) -> Context:
    files = {"Dockerfile": assets.folder("images") / name / "Dockerfile"}
    for package in _PACKAGES[name]:
        folder = package_folder(package)
        files |= {f"lib/{package}/{file.relative_to(folder)}": file for file in folder.rglob("*.py")}
    buffer = io.BytesIO()
    digest = hashlib.sha256(base.VERSION.encode())
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, file in sorted(files.items()):
            content = file.read_bytes()
            digest.update(f"{path}\0{len(content)}\0".encode() + content)
            entry = tarfile.TarInfo(path)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return Context(f"stockade/{name}:{digest.hexdigest()[:12]}", buffer.getvalue())
