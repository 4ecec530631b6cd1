"""Mock package mirrors: an apt repository of packages that are built here, and an index of files from PyPI."""

import hashlib
import subprocess
from pathlib import Path

from packaging.utils import canonicalize_name

from tests.support.needs import need
from tests.support.origin import Origin, Reply

APT, PYPI = ("apt.test", 80), ("pypi.test", 443)
DOWNLOADS = Path(__file__).parents[2] / ".venv/downloads"


def apt_repository(trees, folder):
    """The pages of a flat repository, by path. Each tree is a package as dpkg-deb takes it."""
    pages, entries = {}, []
    for tree in trees:
        package = folder / f"{tree.name}.deb"
        subprocess.run(["dpkg-deb", "--root-owner-group", "-Zgzip", "-b", tree, package], check=True)
        data = pages[f"/{package.name}"] = package.read_bytes()
        place = f"Filename: {package.name}\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n"
        entries.append((tree / "DEBIAN/control").read_text() + place)
    return pages | {"/./Packages": "\n".join(entries).encode()}


def python_index(folder=DOWNLOADS):
    """The pages of a simple index of the folder's wheels and sdists, by path."""
    need(folder.is_dir(), "the files from `make .venv/downloads`")
    pages = {}
    for file in sorted(folder.iterdir()):
        data = pages[f"/files/{file.name}"] = file.read_bytes()
        project = f"/simple/{canonicalize_name(file.name.partition('-')[0])}/"
        link = f'<a href="/files/{file.name}#sha256={hashlib.sha256(data).hexdigest()}">{file.name}</a>\n'
        pages[project] = pages.get(project, b"<!DOCTYPE html>\n") + link.encode()
    return pages


def agent_packages():
    """A folder to mount, and to put on an agent's PYTHONPATH."""
    need((folder := DOWNLOADS.with_name("agent-packages")).is_dir(), "the files from `make .venv/agent-packages`")
    return folder


def mirror(address, target, pages, authority=None):
    """An origin that serves the pages as `target`, which is APT or PYPI. With an authority it speaks TLS."""
    name, port = target

    def respond(request):
        if request.target not in pages:
            return Reply(b"", 404)
        kind = "text/html" if request.target.endswith("/") else "application/octet-stream"
        return Reply(pages[request.target], headers=[("Content-Type", kind)])

    return Origin(address, port, authority and authority.server_context(name), respond)
