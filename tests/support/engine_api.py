"""Requests straight to the engine's socket, for what tests ask in loops: each start of the docker command costs CPU."""

import contextlib
import http.client
import json
import socket
from urllib.parse import quote, urlencode

from stockade.errors import EngineUnavailable
from stockade.host.engine_address import resolve_engine

_SECONDS = 120


def request(method, path, **query):
    """The answer's JSON. None if there is none, or the engine refuses or cannot be reached."""
    link = http.client.HTTPConnection("docker")
    with contextlib.suppress(OSError, http.client.HTTPException, EngineUnavailable), contextlib.closing(link):
        link.sock = socket.socket(socket.AF_UNIX)
        link.sock.connect(resolve_engine())
        link.sock.settimeout(_SECONDS)
        link.request(method, f"{quote(path, safe='/:@')}?{urlencode(query)}")
        answer = link.getresponse()
        body = answer.read()
        assert not 300 <= answer.status <= 400, f"a malformed request: {method} {path} {body}"
        return json.loads(body) if answer.status == 200 else None
    return None


def inspect(name, kind="container"):
    """As `docker KIND inspect`. None if there is no such object."""
    return request("GET", f"/{kind}s/{name.removeprefix('/')}{'/json' if kind in ('container', 'image') else ''}")


def names(kind, labels):
    """Of the containers, networks or volumes that have all of these labels."""
    filters = json.dumps({"label": [f"{key}={value}" for key, value in labels.items()]})
    if kind == "container":
        found = request("GET", "/containers/json", all=1, filters=filters) or ()
        return [name.removeprefix("/") for each in found for name in each["Names"][:1]]
    found = request("GET", f"/{kind}s", filters=filters)
    return sorted(each["Name"] for each in (found and (found["Volumes"] if kind == "volume" else found)) or ())


def tags(prefix):
    found = request("GET", "/images/json", filters=json.dumps({"reference": [f"{prefix}*"]})) or ()
    return sorted(tag for each in found for tag in each["RepoTags"] or () if tag.startswith(prefix))


def remove(kind, name):
    request("DELETE", f"/{kind}s/{name}", **({"force": 1, "v": 1} if kind == "container" else {}))
