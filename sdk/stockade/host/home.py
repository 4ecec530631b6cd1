"""Where a Stockade home keeps things, and the id that marks its Docker resources."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from stockade.errors import Unavailable
from stockade.host.access import require_owner


def offline() -> bool:
    """Whether only package mirrors may be used."""
    return os.environ.get("STOCKADE_OFFLINE", "").lower() not in ("", "0", "false", "no")


def tool_cache() -> Path:
    """Downloaded tools, the base image and unpacked images. All homes of a user share it."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "stockade"


class Remote(NamedTuple):
    """A supervisor's TLS listener, as this process's variables name it. `client.remote` checks them."""

    url: str
    token: str
    ca: str

    def __repr__(self) -> str:
        return "Remote(...)"


def named_remote() -> Remote | None:
    url, token, ca = (os.environ.get(f"STOCKADE_{name}", "").strip() for name in ("URL", "TOKEN", "CA"))
    return Remote(url, token, ca and os.path.abspath(os.path.expanduser(ca))) if url else None


class Home:
    """One state folder, served by one supervisor. Making this object touches no file."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.remote = None if path else named_remote()
        """Where requests go instead, if STOCKADE_URL is set and no folder was given."""
        chosen = path or os.environ.get("STOCKADE_HOME")
        if not chosen:
            chosen = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "stockade"
        self.path = Path(chosen).expanduser().resolve()
        self.socket = self.path / "supervisor.sock"
        self.lock = self.path / "supervisor.lock"
        self.log = self.path / "supervisor.log"
        self.database = self.path / "journal.db"
        self.config = self.path / "config.yaml"
        self.policy = self.path / "policy.yaml"
        self.pulumi = self.path / "pulumi"

    def create(self) -> None:
        """Make the folder, closed to others, unless it is there. Raises Refused for another's, or Unavailable."""
        require_owner(self.path)
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Unavailable(
                f"Cannot create {self.path}: {error.strerror}. Set STOCKADE_HOME to a folder of yours."
            ) from error

    @property
    def id(self) -> str:
        """The value of the `stockade.home` label. It is made on first use and moves with the folder."""
        file = self.path / "id"
        if not os.path.exists(file):
            self.create()
            value = os.urandom(4).hex()
            draft = self.path / f"id.{value}"
            draft.write_text(value + "\n")
            # A link appears whole or not at all, and the first of several racing callers wins.
            with contextlib.suppress(FileExistsError):
                os.link(draft, file)
            draft.unlink()
        try:
            return file.read_text().strip()
        except PermissionError:
            require_owner(self.path)
            raise

    def socket_address(self) -> contextlib.AbstractContextManager[str]:
        """A name for the socket that is good within the block."""
        return short_address(self.socket)


@contextlib.contextmanager
def short_address(socket: Path) -> Iterator[str]:
    """A name for a socket that fits the kernel's 108 bytes, however long its folder's path is."""
    folder = os.open(socket.parent, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{socket.name}"
    finally:
        os.close(folder)
