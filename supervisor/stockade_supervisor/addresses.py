"""Binds the supervisor's TCP listeners."""

import os
import socket

from stockade.config import parse_address

_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def bind(address: str) -> tuple[socket.socket, str]:
    """A listening socket, and the HOST:PORT at which this host reaches it. Raises ValueError with the cause."""
    host, port = parse_address(address)
    try:
        bound = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096
        )
    except OSError as error:
        raise ValueError(os.strerror(number) if (number := error.errno or 0) > 0 else str(error)) from error
    host = _LOOPBACK_FOR.get(host, host)
    return bound, f"{f'[{host}]' if ':' in host else host}:{bound.getsockname()[1]}"
