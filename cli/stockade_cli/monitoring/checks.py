"""Finds ports for Prometheus and Grafana, and waits until they answer."""

import contextlib
import http.client
import json
import socket
import time
from collections.abc import Callable, Collection

from stockade.errors import Conflict
from stockade.plan.profile import PUBLISH_ADDRESS

DEFAULT_PORTS = {"prometheus": 9090, "grafana": 3000}
_HEALTH = {"prometheus": "/-/ready", "grafana": "/api/health"}


def choose_port(role: str, named: int | None, last: int | None, *, holds_last: bool, taken: Collection[int]) -> int:
    """The named port or an error. Otherwise the last one, the usual one, or any."""
    candidates = [last, DEFAULT_PORTS[role], 0, 0] if named is None else [named]
    for port in candidates:
        found = last if port == last and holds_last else None if port is None else _free(port)
        if found and found not in taken:
            return found
    raise Conflict(f"Port {named} is taken. Choose another with --{role}-port.")


def is_ready(role: str, port: int) -> bool:
    return _get(port, _HEALTH[role]) is not None


def scrapes_supervisor(port: int) -> bool:
    answer = _get(port, "/api/v1/targets?state=active")
    return any(target["health"] == "up" for target in json.loads(answer)["data"]["activeTargets"]) if answer else False


def within(seconds: float, check: Callable[[], bool]) -> bool:
    give_up = time.monotonic() + seconds
    while not check():
        if time.monotonic() > give_up:
            return False
        time.sleep(0.25)
    return True


def _free(port: int) -> int | None:
    try:
        with socket.create_server((PUBLISH_ADDRESS, port)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        return None


def _get(port: int, path: str) -> bytes | None:
    try:
        with contextlib.closing(http.client.HTTPConnection(PUBLISH_ADDRESS, port, timeout=5)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.read() if response.status == 200 else None
    except (OSError, http.client.HTTPException):
        return None
