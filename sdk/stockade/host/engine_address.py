"""Finds the Docker engine as the Docker CLI does: DOCKER_HOST, then DOCKER_CONTEXT, then the current context."""

import json
import os
from pathlib import Path

from stockade.errors import EngineUnavailable
from stockade.loading.text_file import read_docker_text

_UNIX = "unix://"
_DEFAULT = _UNIX + "/var/run/docker.sock"


def engine_url() -> str:
    """The engine that this process names, in one spelling. It need not exist.

    Raises EngineUnavailable if the chosen context cannot be read.
    """
    url = os.environ.get("DOCKER_HOST") or _context_url()
    return _UNIX + os.path.realpath(url.removeprefix(_UNIX)) if url.startswith(_UNIX) else url


def is_named() -> bool:
    """Whether this process's variables choose an engine."""
    return bool(os.environ.get("DOCKER_HOST") or os.environ.get("DOCKER_CONTEXT"))


def socket_path(url: str) -> str:
    """Raises EngineUnavailable unless the URL is unix://."""
    if not url.startswith(_UNIX):
        # Mounts, deadlines and secrets are files of this host, which another host's engine cannot see.
        raise EngineUnavailable(
            f"The Docker engine {url} is not a local socket. Run Stockade on the engine's own host, "
            "with DOCKER_HOST unset or a unix:// address."
        )
    return url.removeprefix(_UNIX)


def resolve_engine() -> str:
    """The path of the engine's socket."""
    return socket_path(engine_url())


def _context_url() -> str:
    folder = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
    name = os.environ.get("DOCKER_CONTEXT") or _current_context(folder)
    if name == "default":
        return _DEFAULT
    import hashlib

    meta = folder / "contexts/meta" / hashlib.sha256(name.encode()).hexdigest() / "meta.json"
    try:
        return str(json.loads(read_docker_text(meta))["Endpoints"]["docker"]["Host"])
    except (ValueError, LookupError, TypeError) as error:
        raise EngineUnavailable(
            f"The Docker context {name!r} cannot be read. Choose one from `docker context ls`."
        ) from error


def _current_context(folder: Path) -> str:
    try:
        return str(json.loads(read_docker_text(folder / "config.json")).get("currentContext") or "default")
    except (ValueError, AttributeError):
        return "default"
