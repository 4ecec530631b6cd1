"""HTTP to a home's supervisor over its unix socket. Kept light: every command imports it."""

import contextlib
import http.client
import json
import socket
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from stockade import errors
from stockade.engine_address import engine_url
from stockade.home import Home
from stockade.wire import ENGINE_HEADER

_PATIENCE_SECONDS = 30


class NotRunning(errors.Unavailable):
    """No supervisor serves this home, and the caller asked not to start one."""


def call(method: str, path: str, body: Any = None, *, home: Home | None = None, start: bool = True) -> Any:
    """Send one JSON request and return the JSON answer, or raise the error that the supervisor names."""
    home = home or Home()
    with lost_contact(home), contextlib.closing(begin(method, path, home=home, start=start)) as connection:
        payload = json.dumps(body, default=str).encode()
        connection.putheader("Content-Length", str(len(payload)))
        connection.endheaders(payload)
        return json.loads(answer(connection).read())


def begin(method: str, path: str, *, home: Home, start: bool = True) -> http.client.HTTPConnection:
    """Open a request, leaving its remaining headers and its body to the caller."""
    engine = engine_url()
    connection = http.client.HTTPConnection("stockade")
    connection.sock = _connect(home, start)
    connection.putrequest(method, path, skip_accept_encoding=True)
    connection.putheader(ENGINE_HEADER, quote(engine))
    return connection


def answer(connection: http.client.HTTPConnection) -> http.client.HTTPResponse:
    """The response, unread, unless it is an error."""
    response = connection.getresponse()
    if response.status < 400:
        return response
    body = response.read()
    if response.getheader("Content-Type", "").startswith("application/json"):
        raise errors.from_wire(json.loads(body)["error"])
    raise errors.Unavailable(
        f"The supervisor does not know this request ({response.status}). If Stockade was upgraded, "
        "run `stockade supervisor stop`; the next command starts the new one."
    )


@contextlib.contextmanager
def lost_contact(home: Home) -> Iterator[None]:
    """Turn a connection that breaks part-way into an error with a remedy."""
    try:
        yield
    except (ConnectionError, http.client.HTTPException) as error:
        raise errors.Unavailable(f"Lost contact with the supervisor. Try again; {home.log} may say why.") from error


def _connect(home: Home, start: bool) -> socket.socket:
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while (link := _dial(home)) is None:
        if not start:
            raise NotRunning(f"No supervisor is running for {home.path}. Any command starts one.")
        if time.monotonic() > give_up:
            raise errors.Unavailable(f"The supervisor does not answer at {home.socket}. See {home.log}.")
        from stockade.launch import launch

        launch(home)
    return link


def _dial(home: Home) -> socket.socket | None:
    link = socket.socket(socket.AF_UNIX)
    link.settimeout(None)
    try:
        with home.socket_address() as address:
            link.connect(address)
    except (FileNotFoundError, ConnectionRefusedError):
        link.close()
        return None
    except OSError as error:
        link.close()
        raise errors.Unavailable(
            f"Cannot open {home.socket}: {error.strerror}. Set STOCKADE_HOME to a folder of yours, "
            "or ask its owner to set socket_group in config.yaml."
        ) from error
    return link
