"""Sandboxes of which the supervisor knows too little to act. It reports them, and leaves all of them as it is."""

import asyncio
import contextlib

from stockade.errors import Conflict, InvalidInput, StockadeError
from stockade.outcomes import State
from stockade.plan import SANDBOX_LABEL, docker_name
from stockade.spec.sandbox import check_name
from stockade_supervisor.daemon.ownership import ENGINE_SECONDS, mount_sources
from stockade_supervisor.records.store import Note, Record
from stockade_supervisor.services import Services

UNCERTAIN = "Its record came out of a backup, and may be out of date."
UNKNOWN = "The engine has its containers, and the home has no record of it."
UNKNOWN_OWNER = "unknown"


def note(record: Record) -> Note:
    return Note("sandbox.set_aside", {"reason": record.cause})


def refuse(record: Record) -> None:
    if record.state is State.SET_ASIDE:
        raise Conflict(record.set_aside_account)


async def if_unknown(services: Services, name: str) -> None:
    """Set aside a sandbox that has run, and that no record names. The caller holds the lock."""
    containers = services.engine.containers
    try:
        if services.records.get(check_name(name)):
            return
    except InvalidInput:
        return
    for listed in await containers.labelled(services.labels | {SANDBOX_LABEL: name}):
        seen = await containers.inspect(listed.id)
        if seen and seen.started_at and any(_is_its_own(services, name, each) for each in mount_sources(seen)):
            record = Record(services.bare_claim(name, UNKNOWN_OWNER), state=State.SET_ASIDE, cause=UNKNOWN)
            services.records.adopt(record, note(record))
            return


async def all_unknown(services: Services) -> None:
    """Before the first request, where the journal may be behind. If the engine is slow, the sweep sees to the rest."""
    with contextlib.suppress(StockadeError, TimeoutError):
        async with asyncio.timeout(ENGINE_SECONDS):
            listed = await services.engine.containers.labelled(services.labels)
            for name in {each.labels.get(SANDBOX_LABEL, "") for each in listed}:
                await if_unknown(services, name)


async def remove_later_containers(services: Services, record: Record) -> None:
    """Before it is taken back, since they would hold its addresses and ports."""
    for listed in await services.engine.containers.labelled(services.labels | {SANDBOX_LABEL: record.name}):
        if listed.id not in (*record.container_ids, *record.declared_ids):
            await services.engine.containers.remove(listed.id)


def _is_its_own(services: Services, name: str, source: str) -> bool:
    return source == docker_name(services.home_id, name, "data") or source.endswith(f"/gates/{name}/control")
