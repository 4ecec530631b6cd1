"""Names that one supervisor on this host holds against all others, whoever runs them.

Each is an abstract unix socket that nothing listens on: taking one is atomic, and the kernel frees it with its holder.
"""

import errno
import hashlib
import socket


class Reservations:
    """Each name is held for a `holder`, who may have several."""

    def __init__(self) -> None:
        self._held: dict[str, list[socket.socket]] = {}

    def take(self, holder: str, name: str) -> bool:
        """False if the name is held already."""
        mark = socket.socket(socket.AF_UNIX)
        try:
            mark.bind(f"\0stockade/{hashlib.sha256(name.encode(errors='surrogateescape')).hexdigest()[:32]}")
        except OSError as error:
            mark.close()
            if error.errno != errno.EADDRINUSE:
                raise
            return False
        self._held.setdefault(holder, []).append(mark)
        return True

    def release(self, holder: str) -> None:
        for mark in self._held.pop(holder, ()):
            mark.close()

    def close(self) -> None:
        for holder in list(self._held):
            self.release(holder)
