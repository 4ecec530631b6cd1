"""Who is calling: a user, as the kernel reports it for the socket, or the holder of a token."""

import grp
import os
import pwd
import socket
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from stockade_supervisor.grants import ACTOR_PREFIX, Role, Token

_CREDENTIALS = struct.Struct("iII")


@dataclass(frozen=True)
class Actor:
    """A caller, with the home folders that no mount may expose."""

    uid: int
    gid: int
    name: str
    homes: tuple[str, ...] = ()
    token: Token | None = None
    """None on the socket. A token's holder has no UID or GID here."""

    @classmethod
    def of_token(cls, token: Token) -> Self:
        return cls(-1, -1, ACTOR_PREFIX + token.name, token=token)

    @property
    def tenant(self) -> str | None:
        """The mark of what this caller makes."""
        return self.token.tenant if self.token else None

    @property
    def confined_to(self) -> str | None:
        """The only tenant whose things it may see, unless it sees all."""
        return self.tenant if self.token and self.token.role is Role.AGENT else None

    def sees(self, tenant: str | None) -> bool:
        return self.confined_to in (None, tenant)

    def may_approve(self, approvers: Iterable[str] | None) -> bool:
        """`approvers` are users of the socket. A token's role speaks for itself."""
        if self.token:
            return self.token.role in (Role.APPROVER, Role.ADMIN)
        return approvers is None or self.is_among(approvers)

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
