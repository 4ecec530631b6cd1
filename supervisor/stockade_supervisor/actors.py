"""Who is calling, as the kernel reports it for the socket."""

import grp
import os
import pwd
import socket
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

_CREDENTIALS = struct.Struct("iII")


@dataclass(frozen=True)
class Actor:
    """A caller, with the home folders that no mount may expose."""

    uid: int
    gid: int
    name: str
    homes: tuple[str, ...] = ()

    @classmethod
    def of_peer(cls, link: Any) -> Self:
        _, uid, gid = _CREDENTIALS.unpack(link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
        try:
            account = pwd.getpwuid(uid)
        except KeyError:
            return cls(uid, gid, str(uid))
        return cls(uid, gid, account.pw_name, (account.pw_dir,))

    def is_among(self, accounts: Iterable[str]) -> bool:
        """Each is a user's name, a UID, or "@" and a group's name or GID."""
        return any(
            self._in_group(entry[1:]) if entry.startswith("@") else entry in (self.name, str(self.uid))
            for entry in accounts
        )

    def _in_group(self, group: str) -> bool:
        return group_id(group) in os.getgrouplist(self.name, self.gid)


def group_id(group: str) -> int | None:
    try:
        return int(group) if group.isdigit() else grp.getgrnam(group).gr_gid
    except KeyError:
        return None
