"""Makes one process the home's supervisor: the lock, then the socket."""

import contextlib
import fcntl
import os
import socket
from collections.abc import Iterator

from stockade.errors import Conflict, InvalidInput
from stockade.host.home import Home
from stockade_supervisor.actors import group_id


class AlreadyRunning(Conflict):
    """Another process holds the home's lock."""


@contextlib.contextmanager
def home_lock(home: Home) -> Iterator[None]:
    """Taken before binding, since a second daemon would replace the socket without a word."""
    home.create()
    with open(home.lock, "a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AlreadyRunning(
                f"A supervisor is already running for {home.path}. `stockade supervisor stop` ends it."
            ) from None
        yield


@contextlib.contextmanager
def home_socket(home: Home, group: str | None) -> Iterator[socket.socket]:
    """The socket is as powerful as Docker's: it is the owner's alone, unless the operator names a group.

    The server that takes the socket closes it.
    """
    home.socket.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    try:
        with home.socket_address() as address:
            listener.bind(address)
        home.socket.chmod(0o660 if group else 0o600)
        if group:
            _open_to(home, group)
        listener.listen(1024)
        yield listener
    finally:
        home.socket.unlink(missing_ok=True)


def _open_to(home: Home, group: str) -> None:
    gid = group_id(group)
    if gid is None:
        raise InvalidInput(f"{home.config}: socket_group: there is no group {group}. Create it, or name another.")
    try:
        for path in (home.socket, home.path):
            os.chown(path, -1, gid)
    except OSError as error:
        raise InvalidInput(f"{home.config}: socket_group: the supervisor's user must be in {group}.") from error
    home.path.chmod(home.path.stat().st_mode | 0o010)
