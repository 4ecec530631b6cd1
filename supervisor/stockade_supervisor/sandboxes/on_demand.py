"""Creates a sandbox without Pulumi, from the same plan."""

import asyncio
import dataclasses
import os
from collections.abc import Callable

from stockade.errors import Conflict, InvalidInput, NoCapacity, Unavailable
from stockade.spec.sandbox import check_name
from stockade_supervisor.actors import Actor
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.backends.status import Snapshot
from stockade_supervisor.records.record import ON_DEMAND, Record, Terms
from stockade_supervisor.records.store import Note, Records
from stockade_supervisor.sandboxes import seeding
from stockade_supervisor.sandboxes.admission import Admission, Request
from stockade_supervisor.sandboxes.claims import Claims
from stockade_supervisor.sandboxes.exits import Exits
from stockade_supervisor.sandboxes.rows import shown_spec, started
from stockade_supervisor.vault import Vault


class OnDemand:
    """A sandbox that fails to start leaves nothing behind."""

    def __init__(
        self,
        backend: Backend,
        seeds: seeding.Seeding,
        records: Records,
        admission: Admission,
        claims: Claims,
        exits: Exits,
        vault: Vault,
    ) -> None:
        self._backend, self._seeds, self._records, self._admission = backend, seeds, records, admission
        self._claims, self._exits, self._vault = claims, exits, vault

    async def create(
        self,
        name: str | None,
        request: Request,
        actor: Actor,
        wait: float,
        gone: Callable[[], bool],
        lent: Snapshot | None = None,
    ) -> tuple[Record, list[str]]:
        """Return it with notices. Wait up to `wait` seconds for capacity, unless the caller is `gone`.

        A fork gets the files that another sandbox has `lent`.
        """
        if request.spec.build:
            raise InvalidInput(
                "build: the supervisor reads no caller's folder. Build the image first, and give `image`."
            )
        chosen = check_name(name) if name else f"box-{os.urandom(5).hex()}"
        async with self._records.lock(chosen):
            if name:
                await self._check_unused(chosen, request.tenant)
            spec, snapshot = await self._seeds.completed(chosen, request.spec, actor)
            request, snapshot = dataclasses.replace(request, spec=spec), lent or snapshot
            await self._admission.check_spec(chosen, spec, actor)
            terms = request.terms(*await self._seeds.images(spec, snapshot))
            record = await self._reserve(chosen, terms, request.tenant, actor, wait, gone)
            try:
                if (seeded := self._seeds.plant(record, snapshot, request.upload)).seed:
                    record = self._records.save(seeded)
                record = await self._build(record, request, actor)
                notices = [*seeding.notices(spec, snapshot), *self._backend.layout(record).notices]
                notices += await self._exits.require_started(record)
                return self._records.require(chosen), notices
            except Exception:
                await self._claims.remove(self._records.require(chosen), actor.name)
                raise

    async def _check_unused(self, name: str, tenant: str | None) -> None:
        if self._records.get(name):
            raise Conflict(f"The name {name} is taken. Choose another, or use Sandbox.connect.")
        self._records.check_unpinned(name, tenant)
        if await self._backend.has_data(name):
            raise Conflict(
                f"An earlier sandbox named {name} left data, which this one would delete when it ends. "
                f"Choose another name, or run `stockade down {name} --purge`."
            )

    async def _reserve(
        self, name: str, terms: Terms, tenant: str | None, actor: Actor, wait: float, gone: Callable[[], bool]
    ) -> Record:
        backend, now = self._backend, asyncio.get_running_loop().time
        give_up = now() + wait
        while True:
            try:
                # While there is no room, waiting costs the backend nothing more.
                self._admission.check_share(actor)
                await self._admission.check_room(name, terms.spec)
                async with backend.reserve(name, ON_DEMAND, networked=terms.spec.needs_network) as placement:
                    await self._admission.check_room(name, terms.spec)
                    self._admission.check_share(actor)
                    record = Record(name, ON_DEMAND, backend.name, placement, admitted=terms, tenant=tenant)
                    return self._records.save(record)
            except NoCapacity as error:
                if now() >= give_up:
                    raise NoCapacity(f"{error} (Waited {wait:g} s.)" if wait else str(error)) from None
            await asyncio.sleep(0.2)
            if gone():
                raise Unavailable("The caller left while waiting for capacity.")

    async def _build(self, record: Record, request: Request, actor: Actor) -> Record:
        name = record.name
        self._vault.store(name, request.secrets, request.passed)
        await self._backend.create(record)
        self._records.note(name, Note("sandbox.created", {"spec": shown_spec(record.spec)}, actor.name))
        record = await self._backend.converge(self._records.require(name), new_ttl=True)
        return self._records.update(name, started(record, actor.name), leased=True)
