"""Routes that a Pulumi program calls: images, preflight, claims, volumes and leases."""

import dataclasses
from typing import Annotated, Self

from aiohttp import web
from pydantic import AfterValidator, Field, model_validator

from stockade.errors import InvalidInput
from stockade.outcomes import State
from stockade.plan import Image
from stockade.plan.sandbox import has_timer
from stockade.spec.fields import ImageReference, matching, text
from stockade.spec.mistakes import Mistake, Mistakes
from stockade.spec.sandbox import SandboxSpec
from stockade.spec.units import MAX_SIZE
from stockade_supervisor.api.requests import actor_of, name_of, services_of
from stockade_supervisor.api.validation import Asked, Name, String, Strings, read_body
from stockade_supervisor.backends.docker.images.contents import with_contents
from stockade_supervisor.backends.docker.verify import weaknesses
from stockade_supervisor.sandboxes import claims, leases, preflight
from stockade_supervisor.sandboxes.rows import row

routes = web.RouteTableDef()


def _all_text(facts: Image) -> Image:
    """An image's facts reach Docker and the journal as they are."""
    waiting: list[object] = [dataclasses.asdict(facts)]
    while waiting:
        if isinstance(value := waiting.pop(), dict | tuple):
            waiting += value.items() if isinstance(value, dict) else value
        elif isinstance(value, str):
            text(value)
    return facts


_Facts = Annotated[Image, AfterValidator(_all_text)]
_Container = Annotated[
    String, AfterValidator(matching(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,200}", "Expected a container's id."))
]


class _Purge(Asked):
    image: String | None = None
    """That of the sandbox, which goes too if it was built for it."""


class _Secrets(Asked):
    secrets: Strings


class Admission(_Secrets):
    spec: SandboxSpec
    passed: Strings

    def request(self) -> leases.Request:
        return leases.Request(self.spec, self.passed, self.secrets)


class _Owned(Asked):
    owner: String


class _Images(Asked):
    reference: ImageReference | None = None
    prepare: bool = False


class _Preflight(_Owned):
    name: Name
    spec: SandboxSpec


class _Volumes(Asked):
    name: Name
    disk: Annotated[int, Field(ge=0, le=MAX_SIZE)] | None = None
    spec: SandboxSpec | None = None
    image: _Facts | None = None

    @model_validator(mode="after")
    def _both(self) -> Self:
        if self.spec and not self.image:
            raise Mistakes([Mistake(("image",), "This key is required with `spec`.")])
        return self


class _Lease(Admission, _Owned):
    gate_image: _Facts
    agent_image: _Facts
    gate_id: _Container
    agent_id: _Container
    timer_id: _Container | None = None

    def ids(self) -> tuple[str, ...]:
        if not has_timer(self.spec):
            return self.gate_id, self.agent_id
        if not self.timer_id:
            raise InvalidInput("timer_id: This key is required under the root profile.")
        return self.gate_id, self.agent_id, self.timer_id


@routes.post("/v1/images")
async def images(request: web.Request) -> web.Response:
    services, body = services_of(request), await read_body(request, _Images)
    notices: list[str] = []
    if body.prepare:
        await services.library.prepare(notices.append)
        await services.library.agent(body.reference, notices.append)
    answer: dict[str, object] = {"notices": notices}
    for role, named in (("gate", None), ("agent", body.reference)):
        reference = named or services.library.reference(role)
        image = await services.engine.images.inspect(reference)
        if image and role == "agent":
            image = await with_contents(services, image)
        answer |= {role: image and dataclasses.asdict(image), f"{role}_reference": reference}
    return web.json_response(answer)


@routes.post("/v1/preflight")
async def check(request: web.Request) -> web.Response:
    services, body = services_of(request), await read_body(request, _Preflight)
    name, spec = body.name, body.spec
    if not claims.owned(services, name, body.owner):
        await claims.check_free_of_other_homes(services, name)
    await preflight.check_spec(services, name, spec, actor_of(request))
    record = services.records.get(name)
    if record is None or record.state is State.RUNNING:
        await preflight.check_room(services, name, spec)
    return web.json_response({})


@routes.post("/v1/secret-digest")
async def secret_digest(request: web.Request) -> web.Response:
    secrets = (await read_body(request, _Secrets)).secrets
    return web.json_response({"digest": services_of(request).vault.digest(secrets)})


@routes.get("/v1/claims/{name}")
async def read_claim(request: web.Request) -> web.Response:
    record = services_of(request).records.require(name_of(request))
    stand_ins = [*record.stand_ins, *(["network"] if record.remade_networks else [])]
    # Pulumi's state is then as old as the record, and needs a refresh just as it does after a repair.
    stand_ins += ["record"] if record.state is State.SET_ASIDE else []
    facts = {"owner": record.claim.owner, "leased": record.leased, "stand_ins": stand_ins}
    facts |= {"takes_data_along": claims.takes_data_along(record), "image": record.admitted and record.spec.image}
    return web.json_response(facts | {"claim": dataclasses.asdict(record.claim)})


@routes.put("/v1/claims/{name}")
async def claim(request: web.Request) -> web.Response:
    owner = (await read_body(request, _Owned)).owner
    return web.json_response(dataclasses.asdict(await claims.claim(services_of(request), name_of(request), owner)))


@routes.delete("/v1/claims/{name}")
async def release(request: web.Request) -> web.Response:
    owner = (await read_body(request, _Owned)).owner
    await claims.release(services_of(request), name_of(request), owner, actor_of(request).name)
    return web.json_response({})


@routes.post("/v1/volumes")
async def prepare_volume(request: web.Request) -> web.Response:
    services, body = services_of(request), await read_body(request, _Volumes)
    await claims.prepare_volume(services, body.name, body.disk)
    if body.spec and body.image:
        await claims.prepare_folders(services, body.name, body.spec, body.image)
    return web.json_response({})


@routes.delete("/v1/volumes/{name}")
async def purge(request: web.Request) -> web.Response:
    image = (await read_body(request, _Purge)).image
    purged = await claims.purge(services_of(request), name_of(request), actor_of(request).name, image)
    return web.json_response({"purged": purged})


@routes.put("/v1/leases/{name}")
async def lease(request: web.Request) -> web.Response:
    services, name, body = services_of(request), name_of(request), await read_body(request, _Lease)
    asked = body.request()
    terms = asked.terms(body.gate_image, body.agent_image)
    notices = await leases.lease(services, name, body.owner, asked, terms, body.ids(), actor_of(request))
    record = services.records.require(name)
    # A supervisor that is not root cannot close this hole, so whoever deploys is told.
    if record.running and (inner := await services.engine.networks.inspect(record.claim.docker_name("inner"))):
        notices += weaknesses.of_network(await services.engine.host(), inner)
    return web.json_response(row(record) | {"notices": notices})


@routes.delete("/v1/leases/{name}")
async def end_lease(request: web.Request) -> web.Response:
    owner = (await read_body(request, _Owned)).owner
    await leases.end_lease(services_of(request), name_of(request), owner)
    return web.json_response({})
