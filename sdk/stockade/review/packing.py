"""Turns a folder of this host into the bundle that becomes a sandbox's /workspace."""

import json
import os
import stat
from collections.abc import Container, Iterator
from pathlib import Path

from stockade.errors import InvalidInput
from stockade.files.folder import is_folder, open_plain
from stockade.files.packing import content
from stockade.host.home import Home
from stockade.loading.secret_files import dotenv_files, is_dotenv
from stockade.review import gitignore
from stockade.review.bundle import END, OWN_PREFIX, Entry, with_content

# What a worktree has of its own in its git folder.
_OF_A_WORKTREE = ("HEAD", "index")
_NOT_BARE = b"\n[core]\n\tbare = false\n"


def check_folder(written: str, home: Home) -> Path:
    """Its real path. Raises InvalidInput for one that must be neither copied nor written to."""
    folder = Path(written).resolve()
    if Path.home().resolve().is_relative_to(folder):
        raise InvalidInput(f"workspace: {written} is, or holds, the user's home. Name a narrower folder.")
    if folder.is_relative_to(home.path) or home.path.is_relative_to(folder):
        raise InvalidInput(f"workspace: {written} overlaps Stockade's state folder (STOCKADE_HOME). Name another.")
    return folder


class Packer:
    """Links stay links, so they bring nothing else of this host along."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # What a .env link leads to is as secret as a .env file.
        self._secret = {str(file.resolve()) for file in dotenv_files(folder)}
        self.notices: list[str] = []

    def bundle(self) -> Iterator[bytes]:
        """Raises InvalidInput for a file that cannot be read."""
        try:
            is_linked = (self._folder / ".git").is_file()
            yield from self._tree(self._folder, "", without=[".git"] if is_linked else [])
            if is_linked:
                yield from self._linked_repository()
        except OSError as error:
            raise InvalidInput(f"workspace: cannot copy {error.filename}: {error.strerror}.") from error
        yield END

    def _tree(self, root: Path, place: str, without: Container[str] = ()) -> Iterator[bytes]:
        waiting = [(str(root), place)]
        while waiting:
            folder, inside = waiting.pop()
            for name in os.listdir(folder):
                source, path = os.path.join(folder, name), f"{inside}/{name}" if inside else name
                found = os.lstat(source)
                if (inside == place and name in without) or name.startswith(OWN_PREFIX):
                    continue
                if is_folder(found):
                    yield Entry(path, "folder", mode=found.st_mode & 0o777 | 0o700).line()
                    waiting.append((source, path))
                elif not (is_dotenv(name) or source in self._secret):
                    yield from self._entry(source, path, found)
                    if name == ".gitignore" and stat.S_ISREG(found.st_mode):
                        yield with_content(Entry(inside, "ignore"), json.dumps(gitignore.rules(Path(source))).encode())

    def _entry(self, source: str, path: str, found: os.stat_result) -> Iterator[bytes]:
        if stat.S_ISLNK(found.st_mode):
            yield with_content(Entry(path, "link"), os.readlink(os.fsencode(source)))
        elif stat.S_ISREG(found.st_mode):
            with open(source, "rb", opener=open_plain) as file:
                yield Entry(path, "file", found.st_size, found.st_mode & 0o777, found.st_mtime).line()
                yield from content(file, found.st_size)

    def _linked_repository(self) -> Iterator[bytes]:
        """A worktree's .git only names a folder. The copy gets a repository of its own, at the worktree's commit."""
        own = self._folder / _named_in(self._folder / ".git").removeprefix("gitdir: ")
        # Any file can name a folder. Only git makes that folder name the file in turn.
        if not ((own / "gitdir").is_file() and (own / _named_in(own / "gitdir")).resolve() == self._folder / ".git"):
            self.notices.append(
                f"{self._folder}/.git names a folder outside the workspace, which is not copied. "
                "The agent has no git history; name the outer repository to give it one."
            )
            return
        common = own / _named_in(own / "commondir")
        yield Entry(".git", "folder", mode=0o755).line()
        yield from self._tree(common, ".git", without=(*_OF_A_WORKTREE, "worktrees", "config"))
        yield with_content(Entry(".git/config", "file", mode=0o644), (common / "config").read_bytes() + _NOT_BARE)
        for file in filter(Path.exists, (own / name for name in _OF_A_WORKTREE)):
            yield from self._entry(str(file), f".git/{file.name}", file.lstat())


def _named_in(file: Path) -> str:
    return os.fsdecode(file.read_bytes()).strip()
