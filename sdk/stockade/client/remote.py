"""Reaches a supervisor's TLS listener: STOCKADE_URL, STOCKADE_TOKEN and STOCKADE_CA."""

import contextlib
import functools
import os
import re
import socket
import ssl
import time

from stockade import errors
from stockade.client.tls import TlsSocket
from stockade.host.home import Remote
from stockade.loading.certificates import read_authorities

DIAL_SECONDS = 20
KEPT_SECONDS = 50
"""For an idle connection. The supervisor keeps it longer, so that it never hangs up on a request that is on its way."""
_MOST_KEPT = 16
_URL = re.compile(r"https://(?:((?:[\w-]{1,63}\.)*[\w-]{1,63}\.?)|\[([0-9a-f:.]+)\])(?::([0-9]{1,5}))?/?", re.A | re.I)
# macOS has the second name for the first.
_PROBES = {"TCP_KEEPIDLE": 15, "TCP_KEEPALIVE": 15, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
_kept: dict[tuple[int, str, str], list[tuple[float, TlsSocket]]] = {}


def address(remote: Remote) -> tuple[str, int]:
    """Raises InvalidInput. No message shows a URL that is wrong, since people put tokens in them."""
    if not (found := _URL.fullmatch(remote.url)) or not 0 < (port := int(found[3] or 443)) < 1 << 16:
        raise errors.InvalidInput(
            "STOCKADE_URL: Expected https://HOST:PORT and no more, like https://agents.example:9478. "
            "The supervisor speaks only TLS."
        )
    return found[1] or found[2], port


def headers(remote: Remote) -> dict[str, str]:
    """Those of every request. Raises InvalidInput."""
    address(remote)
    if not remote.token:
        raise errors.Refused("STOCKADE_URL needs a token. Set STOCKADE_TOKEN to what `stockade token create` printed.")
    if not re.fullmatch(r"[\w.~+/=-]{1,500}", remote.token, re.ASCII):
        raise errors.InvalidInput(
            "STOCKADE_TOKEN has quotes, spaces or other signs that no token has. "
            "Set it to just what `stockade token create` printed."
        )
    return {"Host": remote.url.split("/")[2], "Authorization": f"Bearer {remote.token}"}


def tls_context(remote: Remote) -> ssl.SSLContext:
    """With STOCKADE_CA, it trusts that file alone."""
    try:
        stamp = os.stat(remote.ca).st_mtime_ns if remote.ca else 0
    except OSError:
        stamp = 0
    return _context(remote.ca, stamp)


@functools.lru_cache(4)
def _context(ca: str, _stamp: int) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not ca:
        context.load_default_certs()
        return context
    try:
        context.load_verify_locations(cadata=read_authorities(ca).encode("ascii", "ignore").decode())
    except errors.InvalidInput as error:
        raise errors.InvalidInput(f"STOCKADE_CA: {error}") from None
    return context


def keep(remote: Remote, link: TlsSocket) -> None:
    """Take a connection whose answer has been read whole. A handshake costs as much as a command."""
    if len(idle := _idle(remote)) < _MOST_KEPT:
        idle.append((time.time(), link))
    else:
        link.close()


def kept(remote: Remote) -> TlsSocket | None:
    """A connection that is still open, if there is one."""
    with contextlib.suppress(IndexError):
        while True:
            # By the wall clock, which runs on while a laptop sleeps.
            since, link = _idle(remote).pop()
            if abs(time.time() - since) < KEPT_SECONDS and link.is_quiet():
                return link
            link.close()
    return None


def _idle(remote: Remote) -> list[tuple[float, TlsSocket]]:
    """A child of `fork` must not speak on its parent's."""
    return _kept.setdefault((os.getpid(), remote.url, remote.ca), [])


def dial(remote: Remote) -> TlsSocket:
    """Blocks until the supervisor has proved who it is. Nothing of a request has been sent by then."""
    (host, port), context = address(remote), tls_context(remote)
    try:
        with contextlib.ExitStack() as on_failure:
            raw = on_failure.enter_context(socket.create_connection((host, port), DIAL_SECONDS))
            watch_peer(raw)
            link = TlsSocket.connected(raw, context, host)
            on_failure.pop_all()
    except ssl.SSLCertVerificationError as error:
        raise errors.Unavailable(
            f"The certificate of {remote.url} is not accepted: {error.verify_message.rstrip('.')}. It must be valid "
            f"for {host}, and STOCKADE_CA must name the PEM file of its authority if that is a private one."
        ) from error
    except OSError as error:
        raise errors.Unavailable(
            f"Cannot reach the supervisor at {remote.url}: {error.strerror or error}. "
            "Check STOCKADE_URL, and that the supervisor runs with `listen` in its config.yaml."
        ) from error
    return link


def watch_peer(sock: socket.socket) -> None:
    """A peer that vanishes without a word is noticed after 30 s, however long its command is silent."""
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _PROBES.items():
        with contextlib.suppress(AttributeError, OSError):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
