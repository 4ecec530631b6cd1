"""Finds what `docker login` has stored for a registry. The engine keeps no credentials: each pull brings its own."""

import base64
import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stockade.errors import InvalidInput
from stockade.loading.text_file import read_docker_text
from stockade.spec.fields import split_registry

HUB = "https://index.docker.io/v1/"
"""The name under which Docker Hub's login is stored."""
HELPER_SECONDS = 30
_HUB_HOSTS = ("docker.io", "index.docker.io")
_NOT_STORED = "credentials not found"

Login = dict[str, str]


class LoginUnreadable(Exception):
    """Its text names the cause, and never holds a credential."""


def registry_of(reference: str) -> str:
    host, _ = split_registry(reference)
    return host if host and host not in _HUB_HOSTS else HUB


def login_for(registry: str) -> Login | None:
    """As the Engine API wants it. Read anew each time, since tokens expire and users log in again."""
    file = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json")
    try:
        config = json.loads(read_docker_text(file).strip() or "{}")
        helper = (config.get("credHelpers") or {}).get(registry, config.get("credsStore"))
        login = _from_helper(helper, registry) if helper else _from_file(config.get("auths") or {}, registry)
    except InvalidInput as error:
        if isinstance(error.__cause__, FileNotFoundError):
            return None
        raise LoginUnreadable(str(error).removesuffix(".")) from error
    except (ValueError, AttributeError, TypeError):
        raise LoginUnreadable(f"{file} is not as `docker login` writes it") from None
    return login | {"serveraddress": registry} if login else None


def header(value: Any) -> str:
    return base64.urlsafe_b64encode(json.dumps(value).encode()).decode()


def _host(address: str) -> str:
    return address.rpartition("://")[2].partition("/")[0]


def _from_file(auths: Mapping[str, Any], registry: str) -> Login:
    """Older clients stored a registry as a URL."""
    entry: Any = auths.get(registry) or next((auths[key] for key in auths if _host(key) == _host(registry)), {})
    login = {key: entry[key] for key in ("username", "password", "identitytoken", "registrytoken") if entry.get(key)}
    if entry.get("auth"):
        login["username"], login["password"] = base64.b64decode(entry["auth"]).decode().split(":", 1)
    return login


def _from_helper(name: str, registry: str) -> Login:
    program = f"docker-credential-{name}"
    try:
        done = subprocess.run([program, "get"], input=registry.encode(), capture_output=True, timeout=HELPER_SECONDS)
    except OSError as error:
        raise LoginUnreadable(f"{program} cannot be run: {error.strerror}") from error
    except subprocess.TimeoutExpired:
        raise LoginUnreadable(f"{program} gave no answer in {HELPER_SECONDS} s") from None
    if done.returncode:
        said = " ".join((done.stdout + b" " + done.stderr).decode(errors="replace").split())
        if _NOT_STORED in said:
            return {}
        raise LoginUnreadable(f"{program} failed: {said[:300]}")
    try:
        found = json.loads(done.stdout)
        user, secret = found["Username"], found["Secret"]
    except (ValueError, LookupError, TypeError):
        raise LoginUnreadable(f"{program} did not answer with a login") from None
    return {"identitytoken": secret} if user == "<token>" else {"username": user, "password": secret} if secret else {}
