"""Creates a sandbox without Pulumi, from the same plan."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Callable

from stockade.errors import Conflict, InvalidInput, NoCapacity, Unavailable
from stockade.spec.sandbox import check_name
from stockade_supervisor.actors import Actor
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.backends.optional import Spare, Spares
from stockade_supervisor.backends.status import Snapshot
from stockade_supervisor.records.record import ON_DEMAND, Placement, Record, Terms, random_name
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
        spares: Spares | None,
    ) -> None:
        self._backend, self._seeds, self._records, self._admission = backend, seeds, records, admission
        self._claims, self._exits, self._vault, self._spares = claims, exits, vault, spares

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
        chosen = check_name(name) if name else random_name()
        async with self._records.lock(chosen):
            if name:
                await self._check_unused(chosen, request.tenant)
            spec, snapshot = await self._seeds.completed(chosen, request.spec, actor)
            request, snapshot = dataclasses.replace(request, spec=spec), lent or snapshot
            await self._admission.check_spec(chosen, spec, actor)
            terms = request.terms(*await self._seeds.images(spec, snapshot))
            # A name is fixed when a container is made, and a seed must be in place before the agent starts.
            spares = None if name or snapshot or spec.workspace else self._spares
            async with spares.offered(terms) if spares else contextlib.nullcontext() as spare:
                if spare and (record := await self._claim(spare, terms, request, actor)):
                    return record, list(self._backend.layout(record).notices)
                record = await self._reserve(chosen, terms, request.tenant, actor, wait, gone)
                return await self._start(record, snapshot, request, actor)

    async def _start(
        self, record: Record, snapshot: Snapshot | None, request: Request, actor: Actor
    ) -> tuple[Record, list[str]]:
        async with self._removed_on_failure(record.name, actor):
            if (seeded := self._seeds.plant(record, snapshot, request.upload)).seed:
                record = self._records.save(seeded)
            record = await self._build(record, request, actor)
            notices = [*seeding.notices(record.spec, snapshot), *self._backend.layout(record).notices]
            notices += await self._exits.require_started(record)
            return self._records.require(record.name), notices

    async def _claim(self, spare: Spare, terms: Terms, request: Request, actor: Actor) -> Record | None:
        """None if the caller has to wait for capacity."""
        records, name = self._records, spare.name
        async with records.lock(name):
            try:
                record = await self._admit(name, spare.placement, terms, request.tenant, actor)
            except NoCapacity:
                spare.close()
                return None
            async with self._removed_on_failure(name, actor):
                self._vault.store(name, request.secrets, request.passed)
                await spare.hand_over(record)
                record = records.begin_ttl(name, _created(record, actor), leased=True)
                await self._backend.gate(record).set_deadline(record.deadline)
                records.note(name, started(record, actor.name))
                return record

    @contextlib.asynccontextmanager
    async def _removed_on_failure(self, name: str, actor: Actor) -> AsyncIterator[None]:
        try:
            yield
        except Exception:
            await self._claims.remove(self._records.require(name), actor.name)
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
                    return await self._admit(name, placement, terms, tenant, actor)
            except NoCapacity as error:
                if now() >= give_up:
                    raise NoCapacity(f"{error} (Waited {wait:g} s.)" if wait else str(error)) from None
            await asyncio.sleep(0.2)
            if gone():
                raise Unavailable("The caller left while waiting for capacity.")

    async def _admit(self, name: str, placement: Placement, terms: Terms, tenant: str | None, actor: Actor) -> Record:
        await self._admission.check_room(name, terms.spec)
        self._admission.check_share(actor)
        return self._records.save(Record(name, ON_DEMAND, self._backend.name, placement, admitted=terms, tenant=tenant))

    async def _build(self, record: Record, request: Request, actor: Actor) -> Record:
        name = record.name
        self._vault.store(name, request.secrets, request.passed)
        await self._backend.create(record)
        self._records.note(name, _created(record, actor))
        record = await self._backend.converge(self._records.require(name), new_ttl=True)
        return self._records.update(name, started(record, actor.name), leased=True)


def _created(record: Record, actor: Actor) -> Note:
    return Note("sandbox.created", {"spec": shown_spec(record.spec)}, actor.name)
