"""Creates a sandbox without Pulumi, from the same plan."""

import asyncio
import os
import time
from collections.abc import Callable

from stockade.errors import Conflict, InvalidInput, NoCapacity, Unavailable
from stockade.plan import docker_name
from stockade.spec.sandbox import check_name
from stockade_supervisor.actors import Actor
from stockade_supervisor.backends.docker.images.contents import with_contents
from stockade_supervisor.backends.docker.network import gate
from stockade_supervisor.backends.docker.sandboxes.converge import converge
from stockade_supervisor.backends.docker.storage import quota
from stockade_supervisor.records.store import ON_DEMAND, Note, Record, Terms
from stockade_supervisor.sandboxes import claims, exits, preflight
from stockade_supervisor.sandboxes.leases import Request, shown_spec, started
from stockade_supervisor.services import Services


async def create(
    services: Services,
    name: str | None,
    request: Request,
    actor: Actor,
    wait: float,
    gone: Callable[[], bool],
) -> tuple[Record, list[str]]:
    """Return it with notices. Wait up to `wait` seconds for capacity, unless the caller is `gone`."""
    if request.spec.build:
        raise InvalidInput("build: the supervisor reads no caller's folder. Build the image first, and give `image`.")
    chosen = check_name(name) if name else f"box-{os.urandom(5).hex()}"
    async with services.records.lock(chosen):
        if name:
            await _check_unused(services, chosen)
        await preflight.check_spec(services, chosen, request.spec, actor)
        image = await with_contents(services, await services.library.agent(request.spec.image))
        terms = request.terms(await services.library.gate(), image)
        record = await _reserve(services, chosen, terms, wait, gone)
        try:
            record = await _build(services, record, request, actor)
            notices = [*record.plan().notices, *await exits.watch(services, record)]
            record = services.records.require(chosen)
            if failure := await exits.failure(services, record):
                raise InvalidInput(failure)
            return record, notices
        except Exception:
            await claims.sweep(services, services.records.require(chosen), actor.name)
            raise


async def _check_unused(services: Services, name: str) -> None:
    if services.records.get(name):
        raise Conflict(f"The name {name} is taken. Choose another, or use Sandbox.connect.")
    await claims.check_free_of_other_homes(services, name)
    if await services.engine.volumes.inspect(docker_name(services.home_id, name, "data")):
        raise Conflict(
            f"An earlier sandbox named {name} left data, which this one would delete when it ends. "
            f"Choose another name, or run `stockade down {name} --purge`."
        )


async def _reserve(services: Services, name: str, terms: Terms, wait: float, gone: Callable[[], bool]) -> Record:
    give_up = time.monotonic() + wait
    while True:
        try:
            used = await claims.used_subnets(services) if terms.spec.needs_network else None
            await preflight.check_room(services, name, terms.spec)
            return claims.save_new(services, Record(claims.new_claim(services, name, ON_DEMAND, used), admitted=terms))
        except NoCapacity as error:
            if time.monotonic() >= give_up:
                raise NoCapacity(f"{error} (Waited {wait:g} s.)" if wait else str(error)) from None
        await asyncio.sleep(0.2)
        if gone():
            raise Unavailable("The caller left while waiting for capacity.")


async def _build(services: Services, record: Record, request: Request, actor: Actor) -> Record:
    name, spec = record.name, record.spec
    await claims.make_networks(services, record.claim, lambda claim: services.records.update(name, claim=claim))
    record = services.records.require(name)
    gate.prepare(services, record.claim)
    services.vault.store(record.name, request.secrets, request.passed)
    if spec.limits.disk:
        await quota.create(services.home, record.name, spec.limits.disk)
    await services.engine.volumes.create(record.plan().volume)
    services.records.note(record.name, Note("sandbox.created", {"spec": shown_spec(spec)}, actor.name))
    record = await converge(services, record, new_ttl=True)
    return services.records.update(record.name, started(record, actor.name), leased=True)
