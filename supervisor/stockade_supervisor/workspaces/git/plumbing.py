"""Asks the host's git about a repository, in a way that lets the repository run nothing.

Git is given a scratch repository that borrows only the index and the objects. So it never loads the real one's
config, hooks or attributes, and knows of no monitor, filter, pager or remote. It runs as the repository's owner.
"""

import contextlib
import functools
import hashlib
import io
import os
import re
import stat
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from stockade_supervisor.files import SYSTEM_PATH
from stockade_supervisor.workspaces.git import untrusted

_SECONDS = 5
# No core file, 1 GiB of memory and 64 MiB of output.
_LIMITED_GIT = ("/bin/sh", "-c", 'ulimit -c 0; ulimit -d 1048576; ulimit -f 131072; exec git "$@"', "sh")
# The system's PATH: the supervisor's own may lead into a workspace.
_ENV = {"PATH": SYSTEM_PATH, "GIT_CONFIG_NOSYSTEM": "1", "GIT_LITERAL_PATHSPECS": "1", "GIT_DIR": os.devnull}
_SAMPLE = 200


class Unreadable(Exception):
    """Git could not answer."""


@dataclass(frozen=True)
class Repository:
    """Git's folders for one working tree, and their owner."""

    own: Path
    """The folder with the index and HEAD of one working tree."""
    common: Path
    """The folder with the objects, references and config. It differs from `own` in a linked worktree."""
    uid: int
    gid: int


class Staged(NamedTuple):
    """A file as git's index has it."""

    content: bytes
    executable: bool


def setting(config: Path, name: str) -> str | None:
    """From one config file, without its includes."""
    text = untrusted.read(config)
    return _settings(text).get(name) if text else None


def staged(repository: Repository, paths: tuple[str, ...]) -> Mapping[str, Staged]:
    """What the index has for those of these paths that are tracked and not in conflict."""
    version = _index_version(repository)
    return _staged(repository, version, paths) if version else {}


def indexed_files(repository: Repository) -> Mapping[str, tuple[int, int]]:
    """For the first paths of the index: the low 32 bits of the device and inode at which git last saw each."""
    version = _index_version(repository)
    return _indexed_files(repository, version) if version else {}


def _index_version(repository: Repository) -> tuple[int, ...]:
    try:
        found = os.lstat(repository.own / "index")
    except FileNotFoundError:
        return ()
    except OSError as error:
        raise Unreadable(error.strerror) from error
    return found.st_dev, found.st_ino, found.st_size, found.st_ctime_ns


@functools.lru_cache(256)
def _settings(config: bytes) -> Mapping[str, str]:
    entries = os.fsdecode(_git("config", "--file=-", "--no-includes", "--list", "-z", text=config)).split("\0")
    return dict(entry.partition("\n")[::2] for entry in entries)


@functools.lru_cache(64)
def _staged(repository: Repository, _version: tuple[int, ...], paths: tuple[str, ...]) -> Mapping[str, Staged]:
    with _borrowed(repository) as scratch:
        # Unlike ls-files, this leaves out what `git add -N` has entered without content.
        nothing = hashlib.new(_hash_name(repository), b"tree 0\0", usedforsecurity=False).hexdigest()
        listed = _git("diff-index", "--cached", "--ita-invisible-in-index", "-z", nothing, "--", *paths, **scratch)
        entries = re.findall(rb":0+ 100(644|755) 0+ (\w+) A\0([^\0]+)\0", listed)
        if not entries:
            return {}
        blobs = _git("cat-file", "--batch", text=b"".join(name + b"\n" for _, name, _ in entries), **scratch)
    if len(blobs) > untrusted.MAX_BYTES:
        raise Unreadable("they are too large")
    stream = io.BytesIO(blobs)
    return {os.fsdecode(path): Staged(_next_blob(stream), mode == b"755") for mode, _, path in entries}


def _next_blob(stream: io.BytesIO) -> bytes:
    if not (header := re.fullmatch(rb"\w+ blob (\d+)\n", stream.readline())):
        raise Unreadable("the repository lacks an object")
    return stream.read(int(header[1]) + 1)[:-1]


@functools.lru_cache(64)
def _indexed_files(repository: Repository, _version: tuple[int, ...]) -> Mapping[str, tuple[int, int]]:
    with _borrowed(repository) as scratch:
        listed = _git("ls-files", "--debug", "-z", **scratch)
    entries = re.finditer(rb"([^\0]+)\0 +ctime: .*\n.*\n +dev: (\d+)\s+ino: (\d+)\n.*\n.*\n", listed)
    return {os.fsdecode(e[1]): (int(e[2]), int(e[3])) for e, _ in zip(entries, range(_SAMPLE), strict=False)}


def _hash_name(repository: Repository) -> str:
    return "sha256" if setting(repository.common / "config", "extensions.objectformat") == "sha256" else "sha1"


@contextlib.contextmanager
def _borrowed(repository: Repository) -> Iterator[dict[str, Any]]:
    """The options of `_git` for a scratch repository. Its links lead to descriptors, which no command can swap."""
    try:
        with contextlib.ExitStack() as cleanup:
            scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="stockade-git-")))
            parts = dict.fromkeys((repository.own / "index", *repository.own.glob("sharedindex.*")), stat.S_IFREG)
            descriptors = []
            for path, kind in (parts | {repository.common / "objects": stat.S_IFDIR}).items():
                descriptors.append(cleanup.enter_context(untrusted.held(path, kind)))
                (scratch / path.name).symlink_to(untrusted.reopened(descriptors[-1]))
            (scratch / "refs").mkdir()
            (scratch / "HEAD").write_text("ref: refs/heads/none\n")
            sha256 = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
            (scratch / "config").write_text(sha256 if _hash_name(repository) == "sha256" else "")
            for path in (scratch, scratch / "refs", scratch / "HEAD", scratch / "config"):
                path.chmod(0o755)
            owner = {"user": repository.uid, "group": repository.gid, "extra_groups": []} if os.geteuid() == 0 else {}
            yield {"cwd": scratch, "env": _ENV | {"GIT_DIR": "."}, "pass_fds": descriptors, **owner}
    except OSError as error:
        raise Unreadable(f"{error.filename}: {error.strerror}") from error


def _git(*words: str, text: bytes = b"", **options: Any) -> bytes:
    options = {"cwd": "/", "env": _ENV, "input": text, "stderr": subprocess.DEVNULL, "timeout": _SECONDS, **options}
    try:
        with tempfile.TemporaryFile() as output:
            code = subprocess.run([*_LIMITED_GIT, *words], stdout=output, **options).returncode
            if code:
                # Its own words could quote any file that the repository links to.
                raise Unreadable("the host has no git" if code == 127 else f"`git {words[0]}` ended with {code}")
            output.seek(0)
            return output.read()
    except subprocess.TimeoutExpired as error:
        raise Unreadable(f"`git {words[0]}` took over {_SECONDS} s") from error
    except OSError as error:
        raise Unreadable(f"git did not start: {error.strerror}") from error
