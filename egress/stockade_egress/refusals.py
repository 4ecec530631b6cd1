"""Turns a reason for not serving a request into the reply that the agent gets."""

from http import HTTPStatus

from stockade_egress.contract import Reason

_STATUS = {
    Reason.BAD_REQUEST: 400,
    Reason.HEAD_TIMEOUT: 408,
    Reason.HEAD_TOO_LARGE: 431,
    Reason.UNRESOLVED: 502,
    Reason.UNREACHABLE: 502,
    Reason.NOT_LISTENING: 502,
    Reason.UPSTREAM_TLS: 502,
    Reason.UPSTREAM_PROXY: 502,
    Reason.BAD_RESPONSE: 502,
    Reason.TOO_MANY_CONNECTIONS: 503,
    Reason.SPOOL_FULL: 503,
    Reason.SECRET_UNUSABLE: 503,
    Reason.TIMEOUT: 504,
}


class Refusal(Exception):
    """The message goes to the agent and `detail` to the journal. Neither may quote a header or a reply."""

    def __init__(self, reason: Reason, message: str, detail: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.detail = detail
        self.status = _STATUS.get(reason, 403)

    @property
    def is_denial(self) -> bool:
        """False when the request was allowed, and the far side failed."""
        return self.status not in (502, 504)

    def reply(self, *, with_body: bool = True) -> bytes:
        body = f"Stockade: {self.reason}: {self}\n".encode()
        head = (
            f"HTTP/1.1 {self.status} {HTTPStatus(self.status).phrase}\r\n"
            f"X-Stockade-Reason: {self.reason}\r\n"
            "Content-Type: text/plain; charset=utf-8\r\n"
            f"Content-Length: {len(body)}\r\n"
            "Connection: close\r\n\r\n"
        )
        return head.encode() + (body if with_body else b"")
