"""Chooses, hashes and packs the files of a build context. Docker sees no others."""

import contextlib
import errno
import hashlib
import os
import re
import stat
import tarfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from stockade.building.dockerignore import DockerIgnore
from stockade.errors import InvalidInput
from stockade.files import packing
from stockade.host.home import Home
from stockade.loading.secret_files import is_dotenv
from stockade.loading.text_file import read_docker_text

# Docker needs these two whatever .dockerignore says, and leaves them out of COPY itself.
_ALWAYS_SENT = ("Dockerfile", ".dockerignore")
Skip = Callable[[str], object]
"""True for the names of further files to leave out, at any depth."""


class BuildContext:
    def __init__(
        self, folder: Path, home: Home, dockerfile: Path = Path("Dockerfile"), skip: Skip | None = None
    ) -> None:
        """`dockerfile` starts at the folder, and may lie outside it."""
        self.folder = folder.resolve()
        self.dockerfile = Path(os.path.normpath(self.folder / dockerfile))
        self._home, self._skip = home, skip
        if self.folder in (Path("/"), Path.home().resolve()) or self.folder.is_relative_to(home.path):
            raise InvalidInput(f"build: {folder} may hold keys. Name a folder with just the agent's files.")
        with readable():
            if not self.dockerfile.is_file():
                raise InvalidInput(f"build: there is no {dockerfile} in {folder}. Name the folder that has it.")
            self.instructions = read_docker_text(self.dockerfile)
            self.uses_default_image = bool(re.search(r"\bstockade/agent\b", self.instructions))
            own_rules = Path(f"{self.dockerfile}.dockerignore")
            self._rules = DockerIgnore(own_rules if own_rules.is_file() else self.folder / ".dockerignore")
            self._met: list[str] = []
            self.paths = list(self._walk(""))
            self._rules.refuse_misses(self._met)
            self._fingerprints = {path: self._fingerprint(path) for path in self.paths}
        self.digest = hashlib.sha256(b"".join(self._fingerprints.values())).hexdigest()

    def offers(self, path: str) -> bool:
        """Whether COPY may take this path."""
        return path in self._fingerprints and not self._rules.ignores(path)

    def texts(self) -> dict[str, str]:
        """The files that Docker reads itself, by their path. It understands only UTF-8, so a copy needs these."""
        names = (
            Path(os.path.relpath(file, self.folder)).as_posix()
            for file in (self.dockerfile, f"{self.dockerfile}.dockerignore")
        )
        present = (name for name in (*names, ".dockerignore") if name in self._fingerprints)
        return {name: read_docker_text(self.folder / name) for name in present if (self.folder / name).is_file()}

    def archive(self, without: Collection[str] = ()) -> Iterator[bytes]:
        """What COPY may take, as tar members with no end mark. Raises if a file has changed since `digest`."""
        with readable():
            for path in self.paths:
                if self.offers(path) and path not in without:
                    yield from self._member(path)

    def _member(self, path: str) -> Iterator[bytes]:
        source = self.folder / path
        found, member = source.lstat(), tarfile.TarInfo(path)
        member.mode, member.mtime = stat.S_IMODE(found.st_mode), max(int(found.st_mtime), 0)
        if stat.S_ISREG(found.st_mode):
            member.size, digest = found.st_size, hashlib.sha256()
            yield member.tobuf(tarfile.GNU_FORMAT)
            with source.open("rb") as file:
                for piece in packing.content(file, member.size):
                    digest.update(piece)
                    yield piece
            yield bytes(-member.size % tarfile.BLOCKSIZE)
            content = digest.hexdigest()
        else:
            member.linkname = os.readlink(source) if stat.S_ISLNK(found.st_mode) else ""
            content = member.linkname and str(Path(member.linkname))
            member.type = tarfile.SYMTYPE if content else tarfile.DIRTYPE
            yield member.tobuf(tarfile.GNU_FORMAT)
        if _fingerprint(path, found.st_mode, content) != self._fingerprints[path]:
            raise OSError(errno.EIO, "It changed while it was being sent", str(source))

    def _walk(self, prefix: str) -> Iterator[str]:
        for entry in sorted(os.scandir(self.folder / prefix), key=lambda entry: entry.name):
            path = prefix + entry.name
            if is_dotenv(entry.name) or Path(entry.path) == self._home.path or (self._skip and self._skip(entry.name)):
                continue
            self._met.append(path)
            folder = entry.is_dir(follow_symlinks=False)
            kept = path in _ALWAYS_SENT or not self._rules.ignores(path)
            if kept and (folder or entry.is_symlink() or entry.is_file()):
                yield path
            if folder and (kept or self._rules.may_keep_inside(path)):
                yield from self._walk(f"{path}/")

    def _fingerprint(self, path: str) -> bytes:
        source = self.folder / path
        mode = source.lstat().st_mode
        content = str(source.readlink()) if stat.S_ISLNK(mode) else ""
        if stat.S_ISREG(mode):
            with source.open("rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()
        return _fingerprint(path, mode, content)


def _fingerprint(path: str, mode: int, content: str) -> bytes:
    """Names, modes and contents count; times do not, so a fresh clone builds nothing anew."""
    return os.fsencode(f"{path}\0{mode}\0{content}\0")


@contextlib.contextmanager
def readable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(
            f"build: cannot copy {error.filename}: {error.strerror}. Mend or .dockerignore it."
        ) from error
