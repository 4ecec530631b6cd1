"""Routes that a Pulumi program calls: images, preflight, claims, volumes and leases."""

import dataclasses

from aiohttp import web

from stockade.errors import InvalidInput
from stockade.outcomes import State
from stockade.plan import Image
from stockade.plan.sandbox import has_timer
from stockade.spec import SandboxSpec, check_name
from stockade_supervisor.api.requests import Body, actor_of, body_of, name_of, services_of
from stockade_supervisor.image_contents import with_contents
from stockade_supervisor.sandboxes import admission, claims, preflight
from stockade_supervisor.sandboxes.rows import row
from stockade_supervisor.verify import weaknesses

routes = web.RouteTableDef()


def admission_request(body: Body) -> admission.Request:
    return admission.Request(SandboxSpec.parse(body["spec"]), body.strings("passed"), body.strings("secrets"))


def _image(body: Body, key: str) -> Image:
    try:
        return Image.from_dict(body.typed(key, dict))
    except TypeError:
        raise InvalidInput(f"In the request, `{key}` is not an image's facts.") from None


@routes.post("/v1/images")
async def images(request: web.Request) -> web.Response:
    services, body = services_of(request), await body_of(request)
    notices: list[str] = []
    if body.get("prepare"):
        await services.library.prepare(notices.append)
        await services.library.agent(body.get("reference"), notices.append)
    answer: dict[str, object] = {"notices": notices}
    for role, named in (("gate", None), ("agent", body.get("reference"))):
        reference = named or services.library.reference(role)
        image = await services.engine.images.inspect(reference)
        if image and role == "agent":
            image = await with_contents(services, image)
        answer |= {role: image and dataclasses.asdict(image), f"{role}_reference": reference}
    return web.json_response(answer)


@routes.post("/v1/preflight")
async def check(request: web.Request) -> web.Response:
    services, body = services_of(request), await body_of(request)
    name, spec = check_name(body["name"]), SandboxSpec.parse(body["spec"])
    if not claims.owned(services, name, body["owner"]):
        await claims.check_free_of_other_homes(services, name)
    await preflight.check_spec(services, name, spec, actor_of(request))
    record = services.records.get(name)
    if record is None or record.state is State.RUNNING:
        await preflight.check_room(services, name, spec)
    return web.json_response({})


@routes.post("/v1/secret-digest")
async def secret_digest(request: web.Request) -> web.Response:
    secrets = (await body_of(request)).strings("secrets")
    return web.json_response({"digest": services_of(request).vault.digest(secrets)})


@routes.get("/v1/claims/{name}")
async def read_claim(request: web.Request) -> web.Response:
    record = services_of(request).records.require(name_of(request))
    stand_ins = [*record.stand_ins, *(["network"] if record.remade_networks else [])]
    facts = {"owner": record.claim.owner, "leased": record.leased, "stand_ins": stand_ins}
    return web.json_response(facts | {"claim": dataclasses.asdict(record.claim)})


@routes.put("/v1/claims/{name}")
async def claim(request: web.Request) -> web.Response:
    owner = (await body_of(request)).typed("owner", str)
    return web.json_response(dataclasses.asdict(await claims.claim(services_of(request), name_of(request), owner)))


@routes.delete("/v1/claims/{name}")
async def release(request: web.Request) -> web.Response:
    owner = (await body_of(request)).typed("owner", str)
    await claims.release(services_of(request), name_of(request), owner, actor_of(request).name)
    return web.json_response({})


@routes.post("/v1/volumes")
async def prepare_volume(request: web.Request) -> web.Response:
    body = await body_of(request)
    disk = body.typed("disk", int) if body.get("disk") else None
    await claims.prepare_volume(services_of(request), check_name(body["name"]), disk)
    if body.get("spec"):
        await claims.prepare_folders(
            services_of(request), body["name"], SandboxSpec.parse(body["spec"]), _image(body, "image")
        )
    return web.json_response({})


@routes.delete("/v1/volumes/{name}")
async def purge(request: web.Request) -> web.Response:
    purged = await claims.purge(services_of(request), name_of(request), actor_of(request).name)
    return web.json_response({"purged": purged})


@routes.put("/v1/leases/{name}")
async def lease(request: web.Request) -> web.Response:
    services, name, body = services_of(request), name_of(request), await body_of(request)
    asked = admission_request(body)
    terms = asked.terms(_image(body, "gate_image"), _image(body, "agent_image"))
    roles = ("gate", "agent", "timer") if has_timer(asked.spec) else ("gate", "agent")
    ids = tuple(body.typed(f"{role}_id", str) for role in roles)
    notices = await admission.lease(services, name, body["owner"], asked, terms, ids, actor_of(request))
    record = services.records.require(name)
    # A supervisor that is not root cannot close this hole, so whoever deploys is told.
    if record.running and (inner := await services.engine.networks.inspect(record.claim.docker_name("inner"))):
        notices += weaknesses.of_bridge(inner.bridge)
    return web.json_response(row(record) | {"notices": notices})


@routes.delete("/v1/leases/{name}")
async def end_lease(request: web.Request) -> web.Response:
    owner = (await body_of(request)).typed("owner", str)
    await admission.end_lease(services_of(request), name_of(request), owner)
    return web.json_response({})
