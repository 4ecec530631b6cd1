"""Reads an image's settings from its registry. A cluster's API never tells them."""

import base64
import contextlib
import hashlib
import json
import re
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from stockade.errors import Refused
from stockade.host.home import offline
from stockade.plan import Image
from stockade.spec.cluster import Kubernetes
from stockade.spec.fields import split_registry
from stockade_supervisor.backends.kubernetes.api.client import Api
from stockade_supervisor.backends.kubernetes.api.refusals import one_line

_HUB = ("docker.io", "index.docker.io", "registry-1.docker.io")
_MANIFESTS = (
    *(f"application/vnd.oci.image.{kind}.v1+json" for kind in ("index", "manifest")),
    *(f"application/vnd.docker.distribution.manifest{kind}.v2+json" for kind in (".list", "")),
)
_MOST_BYTES = 4 << 20
_SECONDS = 15


class Unreadable(Exception):
    """The nodes may still be able to pull it, with a login of their own."""


async def read_image(api: Api, settings: Kubernetes, reference: str) -> Image:
    """Its id names it by digest, so that every node runs the same one. Raises Unreadable."""
    name, tag = _split(reference)
    host, path = split_registry(name)
    if host in (None, *_HUB):
        host, path = _HUB[-1], path if "/" in path else f"library/{path}"
    is_local = urlsplit(f"//{host}").hostname in ("localhost", "127.0.0.1", "::1")
    if offline() and not is_local and host != (settings.registry or "").partition("/")[0]:
        raise Unreadable("STOCKADE_OFFLINE forbids asking it")
    try:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_SECONDS), trust_env=not is_local) as session:
            url = f"{'http' if is_local else 'https'}://{host}/v2/{path}"
            repository = _Repository(session, url, await _login(api, settings, str(host)))
            text = await repository.get(f"manifests/{tag}")
            manifest = json.loads(text)
            if "manifests" in manifest:
                chosen = _for_nodes(manifest["manifests"], settings.node_selector.get("kubernetes.io/arch"))
                manifest = json.loads(await repository.get(f"manifests/{chosen}"))
            config = json.loads(await repository.get(f"blobs/{manifest['config']['digest']}"))["config"]
        return _image(f"{name}@sha256:{hashlib.sha256(text).hexdigest()}", reference, config)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise Unreadable(f"{host} does not answer: {one_line(error) or 'timeout'}") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Unreadable(f"{host} sent no image for Linux") from error


class _Repository:
    def __init__(self, session: aiohttp.ClientSession, url: str, login: str | None) -> None:
        self._session, self._url, self._login = session, url, login
        self._headers = {"Accept": ", ".join(_MANIFESTS)}

    async def get(self, path: str) -> bytes:
        for is_last in (False, True):
            async with self._session.get(f"{self._url}/{path}", headers=self._headers) as reply:
                if reply.ok:
                    return await _body(reply)
                if reply.status != 401 or is_last:
                    break
                self._headers["Authorization"] = await self._answer(reply.headers.get("WWW-Authenticate", ""))
        raise Unreadable("it has no such image" if reply.status == 404 else f"it answered {reply.status}")

    async def _answer(self, challenge: str) -> str:
        basic = {"Authorization": f"Basic {self._login}"} if self._login else {}
        if not challenge.lower().startswith("bearer"):
            return basic.get("Authorization", "")
        asked = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        # A login must not travel in plain text because a registry says so.
        if not (realm := asked.pop("realm")).startswith(("https:", self._url.partition("/")[0])):
            raise Unreadable("it asks for a login without TLS")
        async with self._session.get(realm, params=asked, headers=basic) as reply:
            if not reply.ok:
                raise Unreadable(f"it refused the login with {reply.status}")
            granted = json.loads(await _body(reply))
        return f"Bearer {granted.get('token') or granted['access_token']}"


async def _body(reply: aiohttp.ClientResponse) -> bytes:
    body = b""
    async for piece in reply.content.iter_any():
        if len(body := body + piece) > _MOST_BYTES:
            raise Unreadable("its answer is too large")
    return body


def _split(reference: str) -> tuple[str, str]:
    """The name, and the digest or else the tag."""
    tagged, _, digest = reference.partition("@")
    name, colon, tag = tagged.rpartition(":")
    name, tag = (name, tag) if colon and "/" not in tag else (tagged, "latest")
    return name, digest or tag


def _for_nodes(manifests: list[Any], architecture: str | None) -> str:
    """An image's settings hardly differ between processors, so any other will do."""
    linux = [each for each in manifests if each.get("platform", {}).get("os") == "linux"]
    return str(min(linux, key=lambda each: each["platform"]["architecture"] != (architecture or "amd64"))["digest"])


def _image(pinned: str, reference: str, settings: Any) -> Image:
    def words(key: str) -> tuple[str, ...]:
        return tuple(map(str, settings.get(key) or ()))

    volumes = tuple(sorted({f"/{path.strip('/')}" for path in words("Volumes")}))
    workdir, user = (str(settings.get(key) or "") for key in ("WorkingDir", "User"))
    return Image(pinned, reference, workdir, volumes, words("Env"), words("Cmd"), words("Entrypoint"), user)


async def _login(api: Api, settings: Kubernetes, host: str) -> str | None:
    """From the pull secrets, as `Basic` wants it."""
    for name in settings.pull_secrets:
        with contextlib.suppress(Refused, ValueError, LookupError, TypeError, AttributeError):
            secret = await api.get(f"secrets/{name}") or {}
            for address, entry in json.loads(base64.b64decode(secret["data"][".dockerconfigjson"]))["auths"].items():
                named = address.rpartition("://")[2].partition("/")[0]
                if named == host or (named in _HUB and host in _HUB):
                    pair = f"{entry.get('username')}:{entry.get('password')}"
                    return str(entry.get("auth") or base64.b64encode(pair.encode()).decode())
    return None
