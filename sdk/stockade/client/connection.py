"""HTTP to a home's supervisor over its unix socket. Kept light: every command imports it."""

import contextlib
import functools
import json
import socket
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from stockade import errors
from stockade.client.link import Link
from stockade.client.wire import ENGINE_HEADER
from stockade.host import access, installation
from stockade.host.engine_address import engine_url, is_named
from stockade.host.home import Home

RESTART = "Run `stockade supervisor stop`. The next command starts a new one, and sandboxes run on."
_compared: dict[str | None, object] = {}
_warns_of_age = True


class NotRunning(errors.Unavailable):
    """No supervisor serves this home, and the caller asked not to start one."""


def call(method: str, path: str, body: Any = None, *, home: Home | None = None, start: bool = True) -> Any:
    """Send one JSON request and return the JSON answer, or raise the error that the supervisor names."""
    home = home or Home()
    with lost_contact(home), contextlib.closing(begin(method, path, home=home, start=start)) as link:
        return json_answer(link, json.dumps(body, default=str).encode())


def begin(method: str, path: str, *, home: Home, start: bool = True) -> Link:
    """Connect. Nothing is sent yet."""
    access.require_linux()
    # A name from the user must not be able to end the request's line.
    target = quote(path, safe="/?&=%+:")
    # A member of the socket's group need not know which engine the owner has chosen.
    engine = engine_url() if is_named() or not access.is_anothers(home.path) else ""
    head = f"{method} {target} HTTP/1.1\r\nHost: stockade\r\n{ENGINE_HEADER}: {quote(engine)}\r\n"
    return Link(_connect(home, start), head)


def json_answer(link: Link, payload: bytes) -> Any:
    link.send(payload)
    await_answer(link)
    return json.loads(link.body())


def await_answer(link: Link) -> None:
    """Read the answer's head, and raise if it is an error."""
    status = link.status()
    _warn_if_older(link.headers.get(installation.HEADER.lower()))
    if status < 400:
        return
    if link.headers.get("content-type", "").startswith("application/json"):
        raise errors.from_wire(json.loads(link.body())["error"])
    raise errors.Unavailable(
        f"The supervisor does not know this request ({status}). If Stockade was upgraded, "
        "run `stockade supervisor stop`; the next command starts the new one."
    )


def forgo_age_warning() -> None:
    """For a command that reports an old supervisor itself, or stops it."""
    global _warns_of_age
    _warns_of_age = False


def _warn_if_older(header: str | None) -> None:
    # Of racing threads, one alone stores its mark.
    is_first = _compared.setdefault(header, mark := object()) is mark
    if is_first and _warns_of_age and (fact := installation.staleness(header)):
        import logging

        logging.getLogger("stockade").warning("%s %s", fact, RESTART)


@contextlib.contextmanager
def lost_contact(home: Home) -> Iterator[None]:
    """Turn a connection that breaks part-way into an error with a remedy."""
    try:
        yield
    except ConnectionError as error:
        raise errors.Unavailable(f"Lost contact with the supervisor. Try again; {home.log} may say why.") from error


def _connect(home: Home, start: bool) -> socket.socket:
    if link := dial(home):
        return link
    if access.is_anothers(home.path):
        raise NotRunning(
            f"No supervisor is running for {home.path}. Only {access.owner(home.path)} may start one: with "
            "`systemctl start stockade` or `stockade supervisor run`, which stay up when idle."
        )
    if not start:
        raise NotRunning(f"No supervisor is running for {home.path}. Any command starts one.")
    from stockade.client.launch import launched

    return launched(home, functools.partial(dial, home))


def dial(home: Home) -> socket.socket | None:
    """None if no supervisor listens."""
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
            "or ask its owner to set socket_group in config.yaml to a group that you are in."
        ) from error
    return link
