"""An image's settings, from a mock of a registry that wants a token."""

import base64
import hashlib
import json
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from stockade.spec.cluster import Kubernetes
from stockade_supervisor.backends.kubernetes.images.registry import Unreadable, read_image

LOGIN = base64.b64encode(b"me:hush").decode()
INDEX = json.dumps(
    {
        "manifests": [
            {"digest": "sha256:note", "platform": {"os": "unknown", "architecture": "unknown"}},
            *(
                {"digest": f"sha256:{each}", "platform": {"os": "linux", "architecture": each}}
                for each in ("arm64", "amd64")
            ),
        ]
    }
)


@pytest.fixture
async def registry():
    async def token(request):
        assert request.query["scope"] == "repository:team/tool:pull"
        good = request.headers.get("Authorization") == f"Basic {LOGIN}"
        return web.json_response({"token": "granted"}, status=200 if good else 401)

    async def content(request):
        if request.headers.get("Authorization") != "Bearer granted":
            challenge = f'Bearer realm="http://{request.host}/token",scope="repository:team/tool:pull"'
            return web.Response(status=401, headers={"WWW-Authenticate": challenge})
        kind, name = request.match_info["kind"], request.match_info["name"]
        if kind == "blobs":
            return web.json_response({"config": {"Entrypoint": [name], "Cmd": None, "Volumes": {"/db/": {}}}})
        if name.startswith("sha256:"):
            return web.json_response({"config": {"digest": name}})
        return web.Response(text=INDEX) if name == "1.0" else web.Response(status=404)

    app = web.Application()
    app.add_routes([web.get("/token", token), web.get("/v2/team/tool/{kind}/{name}", content)])
    async with TestServer(app) as server:
        yield f"127.0.0.1:{server.port}"


def api_with(entries):
    async def get(path):
        return {"data": {".dockerconfigjson": base64.b64encode(json.dumps({"auths": entries}).encode()).decode()}}

    return SimpleNamespace(get=get)


@pytest.mark.parametrize("entry", [{"auth": LOGIN}, {"username": "me", "password": "hush"}])
@pytest.mark.parametrize("architecture", [None, "arm64"])
async def test_it_logs_in_with_a_pull_secret_and_pins_the_image(registry, entry, architecture):
    settings = Kubernetes(
        pull_secrets=["login"], node_selector={"kubernetes.io/arch": architecture} if architecture else {}
    )
    api = api_with({"other.test": {"auth": "wrong"}, f"https://{registry}/v1/": entry})
    image = await read_image(api, settings, f"{registry}/team/tool:1.0")
    assert image.id == f"{registry}/team/tool@sha256:{hashlib.sha256(INDEX.encode()).hexdigest()}"
    assert (image.entrypoint, image.command, image.volumes) == ((f"sha256:{architecture or 'amd64'}",), (), ("/db",))


async def test_why_it_cannot_be_read(registry):
    settings = Kubernetes(pull_secrets=["login"])
    for entries, reference, words in (
        ({}, f"{registry}/team/tool:1.0", "refused the login"),
        ({registry: {"auth": LOGIN}}, f"{registry}/team/tool", "no such image"),
        ({}, "registry.test/team/tool", "STOCKADE_OFFLINE"),
    ):
        with pytest.raises(Unreadable, match=words):
            await read_image(api_with(entries), settings, reference)
