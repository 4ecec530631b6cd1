"""A Python caller's handle on one sandbox."""

import contextlib
import functools
import logging
import os
import threading
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, Unpack
from urllib.parse import quote

from stockade import errors
from stockade.client import connection
from stockade.client.collecting import failed
from stockade.client.command_requests import command_request
from stockade.client.exchange import ask
from stockade.files import READ_LIMIT, Copied, Entry, Files
from stockade.host.home import Home
from stockade.options import Argv, Duration, ExecOptions, PathName, Size, SpecKeys
from stockade.outcomes import State
from stockade.results import Result
from stockade.running import follow

if TYPE_CHECKING:
    from stockade.spec.sandbox import SandboxSpec

OWNER = "sdk"
CAPACITY_WAIT = 60.0
_INSTANCE_LABEL = "sdk.instance"
"""A chosen name can be taken again after the TTL. This keeps a late `close` from deleting the newcomer's data."""
log = logging.getLogger("stockade")


class SandboxInfo(NamedTuple):
    """A sandbox at one moment."""

    name: str
    state: State
    expires_at: datetime | None
    urls: tuple[str, ...]
    """One for each published port."""
    labels: dict[str, str]
    container: str


class Sandbox:
    """Get one from `create` or `connect`. Any number of threads may share it."""

    def __init__(self, name: str, home: Home, *, owned: bool = False, instance: str | None = None) -> None:
        if not (isinstance(name, str) and name.isascii() and name.strip(".")):
            raise errors.InvalidInput(f"{name!r:.60} is not a sandbox name. `stockade ls` lists them.")
        self.name = name
        self._home = home
        self._owned, self._instance = owned, instance
        self._closing = threading.Lock()
        self._path = f"/v1/sandboxes/{quote(name, safe='')}"
        self._files = Files(self._path, home)

    @classmethod
    def create(
        cls,
        spec: "SandboxSpec | Mapping[str, Any] | None" = None,
        *,
        name: str | None = None,
        wait: Duration = CAPACITY_WAIT,
        base: PathName = ".",
        **keys: Unpack[SpecKeys],
    ) -> Self:
        """Make a sandbox, which goes with its data on `close` or at its TTL. Keywords replace the spec's keys.

        On a full host this waits for up to `wait`, and then raises `NoCapacity`.
        `base` is the folder of the spec's relative paths and of .env.
        With `build`, the image is built first, unless it was before. A failed build raises `InvalidInput`.
        """
        from stockade.spec.resolve import resolve
        from stockade.spec.sandbox import SandboxSpec, check_name

        chosen = spec if isinstance(spec, SandboxSpec) else None
        if chosen is None or keys:
            written = {key: getattr(chosen, key) for key in chosen.model_fields_set} if chosen else spec or {}
            if not isinstance(written, Mapping):
                raise errors.InvalidInput("Expected a SandboxSpec or a mapping. Give a name as name=.")
            chosen = SandboxSpec.parse({**written, **keys})
        resolved, home = resolve(chosen, Path(base)), Home()
        for notice in resolved.notices:
            log.warning(notice)
        sent, instance = resolved.spec.model_dump(mode="json"), None
        if name is not None:
            check_name(name)
            instance = sent["labels"][_INSTANCE_LABEL] = os.urandom(8).hex()
        if resolved.spec.build:
            from stockade.building.request import build_folder

            sent |= {"build": None, "image": build_folder(Path(resolved.spec.build), home)}
        request = {"name": name, "spec": sent, "passed": resolved.passed, "secrets": resolved.secrets, "wait": wait}
        row = ask("/v1/sandboxes", request, home)
        for notice in row.get("notices", ()):
            log.warning(notice)
        return cls(row["name"], home, owned=True, instance=instance)

    @classmethod
    def connect(cls, name: str) -> Self:
        """A sandbox that exists, however it was made. `close` leaves it as it is. Raises `NotFound`."""
        box = cls(name, Home())
        box.info()
        return box

    def exec(self, argv: Argv, **options: Unpack[ExecOptions]) -> Result:
        """Run a command beside the agent. If the sandbox is stopped or gone, the outcome is `error`."""
        try:
            return follow(f"{self._path}/exec", functools.partial(command_request, argv), options, self._home)
        except errors.NotFound as error:
            # Otherwise a callback has raised it, about something else.
            if self._exists():
                raise
            return failed(error)

    def read_file(self, path: PathName, *, max_bytes: Size = READ_LIMIT, user: str | int | None = None) -> bytes:
        """Raises the usual kinds of OSError, with errno EFBIG for a file above `max_bytes`."""
        return self._files.read(path, max_bytes, user)

    def read_range(self, path: PathName, offset: int, length: int) -> bytes:
        """Up to `length` bytes of a file, from `offset`."""
        return self._files.read_range(path, offset, length)

    def write_file(
        self, path: PathName, data: bytes | str, *, mode: int | None = None, user: str | int | None = None
    ) -> None:
        """Make or replace a file, and make its parent folders. It changes only once all data has arrived."""
        self._files.write(path, data, mode, user)

    def list_files(self, path: PathName = ".") -> list[Entry]:
        """What a folder holds, by name."""
        return self._files.entries(path)

    def copy_in(self, source: PathName, destination: PathName = ".") -> Copied:
        """Copy a file or folder from this host, as `cp -r` would. The copy belongs to the agent."""
        return self._files.copy_in(source, destination)

    def copy_out(self, source: PathName, destination: PathName = ".", *, max_bytes: Size | None = None) -> Copied:
        """Copy a file or folder to this host. Nothing is written outside the destination."""
        return self._files.copy_out(source, destination, max_bytes)

    def info(self) -> SandboxInfo:
        return _info(self._row())

    def extend(self, by: Duration, *, reason: str | None = None) -> SandboxInfo:
        """Add to the deadline."""
        return _info(ask(f"{self._path}/extend", {"by": by, "reason": reason}, self._home))

    def stop(self) -> SandboxInfo:
        """End the agent and keep the data. The TTL runs on."""
        return _info(ask(f"{self._path}/stop", {}, self._home))

    def start(self) -> SandboxInfo:
        """Start a stopped sandbox. After expiry, this begins a new TTL."""
        return _info(ask(f"{self._path}/start", {"values": self._values()}, self._home))

    def close(self) -> None:
        """Remove the sandbox and its data, if this handle created it."""
        with self._closing, contextlib.suppress(errors.NotFound):
            if self._owned and (not self._instance or self._row()["labels"].get(_INSTANCE_LABEL) == self._instance):
                connection.call("DELETE", f"/v1/claims/{self.name}", {"owner": OWNER}, home=self._home)
            self._owned = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Sandbox({self.name!r})"

    def _row(self) -> Any:
        return connection.call("GET", self._path, home=self._home)

    def _exists(self) -> bool:
        try:
            return bool(self._row())
        except errors.StockadeError:
            return False

    def _values(self) -> dict[str, str]:
        """Keys and `pass_env` are held in memory, so after a reboot the supervisor needs them again."""
        if not (names := self._row()["lost_values"]):
            return {}
        from stockade.spec.resolve import environment

        known = environment(Path())
        return {name: known[name] for name in names if name in known}


def _info(row: Mapping[str, Any]) -> SandboxInfo:
    labels = {key: value for key, value in row["labels"].items() if key != _INSTANCE_LABEL}
    expires_at = datetime.fromisoformat(row["expires_at"]) if row["expires_at"] else None
    return SandboxInfo(row["name"], State(row["state"]), expires_at, tuple(row["urls"]), labels, row["container"])
