"""HTTP to a home's supervisor over its unix socket. Kept light: every command imports it."""

import contextlib
import json
import socket
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from stockade import errors
from stockade.engine_address import engine_url
from stockade.home import Home
from stockade.link import Link
from stockade.wire import ENGINE_HEADER

_PATIENCE_SECONDS = 30


class NotRunning(errors.Unavailable):
    """No supervisor serves this home, and the caller asked not to start one."""


def call(method: str, path: str, body: Any = None, *, home: Home | None = None, start: bool = True) -> Any:
    """Send one JSON request and return the JSON answer, or raise the error that the supervisor names."""
    home = home or Home()
    with lost_contact(home), contextlib.closing(begin(method, path, home=home, start=start)) as link:
        return json_answer(link, json.dumps(body, default=str).encode())


def begin(method: str, path: str, *, home: Home, start: bool = True) -> Link:
    """Connect. Nothing is sent yet."""
    # A name from the user must not be able to end the request's line.
    target = quote(path, safe="/?&=%+:")
    head = f"{method} {target} HTTP/1.1\r\nHost: stockade\r\n{ENGINE_HEADER}: {quote(engine_url())}\r\n"
    return Link(_connect(home, start), head)


def json_answer(link: Link, payload: bytes) -> Any:
    link.send(payload)
    await_answer(link)
    return json.loads(link.body())


def await_answer(link: Link) -> None:
    """Read the answer's head, and raise if it is an error."""
    if (status := link.status()) < 400:
        return
    if link.headers.get("content-type", "").startswith("application/json"):
        raise errors.from_wire(json.loads(link.body())["error"])
    raise errors.Unavailable(
        f"The supervisor does not know this request ({status}). If Stockade was upgraded, "
        "run `stockade supervisor stop`; the next command starts the new one."
    )


@contextlib.contextmanager
def lost_contact(home: Home) -> Iterator[None]:
    """Turn a connection that breaks part-way into an error with a remedy."""
    try:
        yield
    except ConnectionError as error:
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
