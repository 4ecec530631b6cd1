"""Chooses, hashes and copies the files of a build context. Docker sees only the copy."""

import contextlib
import hashlib
import os
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from stockade.dotenv_files import is_dotenv
from stockade.errors import InvalidInput
from stockade.home import Home
from stockade_infra.dockerignore import DockerIgnore

# Docker needs these two whatever .dockerignore says, and leaves them out of COPY itself.
_ALWAYS_SENT = ("Dockerfile", ".dockerignore")


class BuildContext:
    def __init__(self, folder: Path, home: Home) -> None:
        self.folder = folder.resolve()
        self._home = home
        dockerfile = self.folder / "Dockerfile"
        if self.folder in (Path("/"), Path.home().resolve()) or self.folder.is_relative_to(home.path):
            raise InvalidInput(f"build: {folder} may hold keys. Name a folder with just the agent's files.")
        with self._readable():
            if not dockerfile.is_file():
                raise InvalidInput(f"build: there is no Dockerfile in {folder}. Name the folder that has it.")
            self.uses_default_image = bool(re.search(rb"\bstockade/agent\b", dockerfile.read_bytes()))
            self.paths = list(self._walk("", DockerIgnore(self.folder / ".dockerignore")))
            self.digest = self._digest()

    def stage(self, target: Path) -> None:
        discard(target)
        with self._readable():
            target.mkdir(parents=True)
            for path in self.paths:
                source, copy = self.folder / path, target / path
                copy.parent.mkdir(parents=True, exist_ok=True)
                if source.is_dir() and not source.is_symlink():
                    copy.mkdir()
                    copy.chmod(source.stat().st_mode | stat.S_IRWXU)
                else:
                    # A link stays a link: following one could bring in a .env, or anything outside.
                    shutil.copy2(source, copy, follow_symlinks=False)

    def _walk(self, prefix: str, rules: DockerIgnore) -> Iterator[str]:
        for entry in sorted(os.scandir(self.folder / prefix), key=lambda entry: entry.name):
            path = prefix + entry.name
            if is_dotenv(entry.name) or Path(entry.path) == self._home.path:
                continue
            folder = entry.is_dir(follow_symlinks=False)
            kept = path in _ALWAYS_SENT or not rules.ignores(path)
            if kept and (folder or entry.is_symlink() or entry.is_file()):
                yield path
            if folder and (kept or rules.may_keep_inside(path)):
                yield from self._walk(f"{path}/", rules)

    def _digest(self) -> str:
        """Names, modes and contents count; times do not, so a fresh clone builds nothing anew."""
        total = hashlib.sha256()
        for path in self.paths:
            source = self.folder / path
            mode = source.lstat().st_mode
            content = str(source.readlink()) if stat.S_ISLNK(mode) else ""
            if stat.S_ISREG(mode):
                with source.open("rb") as file:
                    content = hashlib.file_digest(file, "sha256").hexdigest()
            total.update(os.fsencode(f"{path}\0{mode}\0{content}\0"))
        return total.hexdigest()

    @contextlib.contextmanager
    def _readable(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InvalidInput(
                f"build: cannot copy {error.filename}: {error.strerror}. Mend or .dockerignore it."
            ) from error


def staging_folder(home: Home, sandbox: str) -> Path:
    return home.pulumi / "contexts" / sandbox


def discard(staged: Path) -> None:
    shutil.rmtree(staged, ignore_errors=True)
