"""Which host paths no container may be given."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from stockade.errors import InvalidInput, Refused
from stockade.host.home import Home, tool_cache
from stockade.spec.sandbox import SandboxSpec

_SYSTEM = ("/proc", "/sys", "/run/containerd", "/run/docker", "/var/lib/docker", "/var/lib/containerd")


class MountRules:
    """Each check raises InvalidInput or Refused, and says why."""

    def __init__(self, home: Home, engine_url: str, vault: Path) -> None:
        self._private = {
            home.path: "Stockade's state folder (STOCKADE_HOME)",
            tool_cache().resolve(): "Stockade's tool cache",
            vault.resolve(): "the folder that holds the gates' keys",
            **{Path(path): f"the system's {path}" for path in _SYSTEM},
        }
        sockets = (engine_url.removeprefix("unix://"), "/var/run/docker.sock")
        self._sockets = {Path(path).resolve() for path in sockets}
        self._own_home = Path.home().resolve()

    def check(self, written: str, what: str, homes: Iterable[str] = ()) -> Path:
        """Return the real path, which is the one to mount."""
        if not os.path.isabs(written):
            raise InvalidInput(f"The {what} {written} is not an absolute path.")
        try:
            path = Path(os.path.realpath(written, strict=True))
        except OSError as error:
            fact = "does not exist" if isinstance(error, FileNotFoundError) else f"fails: {error.strerror}"
            raise InvalidInput(f"The {what} {written} {fact}. Create it, or name another.") from error
        for objection in self._objections(path, {self._own_home, *(Path(home).resolve() for home in homes)}):
            raise InvalidInput(f"The {what} {written} is refused: {objection}. Name a narrower folder.")
        # Docker can mount what the supervisor cannot list, and its .env would then go unmasked.
        if path.is_dir() and not os.access(path, os.R_OK | os.X_OK):
            raise InvalidInput(
                f"The supervisor's user (UID {os.getuid()}) cannot read the {what} {written}, and so cannot "
                "protect what is in it. Give that user access, or name another."
            )
        return path

    def check_mounts(self, spec: SandboxSpec, homes: Iterable[str] = ()) -> None:
        """Before every start of a sandbox, since the links in a mount's path are followed anew each time."""
        require_read_only([self.check(mount.source, "mount", homes) for mount in spec.mounts])

    def _objections(self, path: Path, homes: set[Path]) -> Iterator[str]:
        if path == Path("/"):
            yield "it is the host's root"
        if any(home.is_relative_to(path) for home in homes):
            yield "it is, or holds, the user's home"
        if any(socket.is_relative_to(path) for socket in self._sockets):
            yield "it holds the Docker socket"
        for private, name in self._private.items():
            if private.is_relative_to(path) or path.is_relative_to(private):
                yield f"it overlaps {name}"
        if path == Path("/dev") or path.is_block_device():
            yield "it holds the host's devices"


def require_read_only(paths: Iterable[Path]) -> None:
    """Before Docker 25, a read-only mount leaves the file systems mounted beneath it writable."""
    folders = tuple(f"{path}/" for path in paths)
    if not folders:
        return
    for line in Path("/proc/self/mountinfo").read_text(errors="surrogateescape").splitlines():
        fields = line.split(" ")
        point = re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), fields[4])
        if point.startswith(folders) and fields[5].startswith("rw"):
            raise Refused(
                f"{point} is a writable file system inside a folder that must be read-only, and Docker may "
                "leave it writable. Mount it read-only on the host, or name a folder without it."
            )
