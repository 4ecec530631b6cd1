"""The record of what a gate allowed or refused: one line of its spool."""

import json
from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class Reason(StrEnum):
    """Why a request was refused or failed. One value serves the reply, the journal and the metric label."""

    NOT_ALLOWED = "not_allowed"
    IP_LITERAL = "ip_literal"
    PRIVATE_ADDRESS = "private_address"
    FORBIDDEN_ADDRESS = "forbidden_address"
    SNI_MISSING = "sni_missing"
    SNI_MISMATCH = "sni_mismatch"
    UNKNOWN_ROUTE = "unknown_route"
    METHOD_NOT_ALLOWED = "method_not_allowed"
    PATH_NOT_ALLOWED = "path_not_allowed"
    FOREIGN_PEER = "foreign_peer"
    BAD_REQUEST = "bad_request"
    HEAD_TOO_LARGE = "head_too_large"
    HEAD_TIMEOUT = "head_timeout"
    TOO_MANY_CONNECTIONS = "too_many_connections"
    SPOOL_FULL = "spool_full"
    SECRET_UNUSABLE = "secret_unusable"
    # The rest befall requests that were allowed.
    UNRESOLVED = "unresolved"
    UNREACHABLE = "unreachable"
    NOT_LISTENING = "not_listening"
    TIMEOUT = "timeout"
    UPSTREAM_TLS = "upstream_tls"
    UPSTREAM_PROXY = "upstream_proxy"
    BAD_RESPONSE = "bad_response"
    IDLE = "idle"
    REVOKED = "revoked"


@dataclass
class Decision:
    """A later line with the same id supersedes the earlier one: counts are totals.

    `via` is connect, http, route or relay. An allowed request that then failed has `allowed` and a reason.
    `host` is empty when none could be read, and "*" for the sum of a flood of distinct names.
    `detail` is the refused address or TLS server name. `open` says that a later line will follow.
    An allowed `relay` is a visit that found no server: `port` is the agent's, and `detail` the cause and remedy.
    """

    id: str
    time: float
    allowed: bool
    host: str
    port: int
    rule: str | None = None
    reason: Reason | None = None
    via: str = "connect"
    count: int = 1
    bytes_up: int = 0
    bytes_down: int = 0
    open: bool = False
    detail: str | None = None

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Raise ValueError for any other shape."""
        try:
            fields = json.loads(text)
            reason = fields.get("reason")
            return cls(**fields | {"reason": Reason(reason) if reason else None})
        except (TypeError, AttributeError) as error:
            raise ValueError(f"not a gate's decision: {error}") from error
