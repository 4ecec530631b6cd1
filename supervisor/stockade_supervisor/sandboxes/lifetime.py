"""What people do to a sandbox's life: extend, stop and start."""

import asyncio
import time
from collections.abc import Mapping

from stockade.errors import Conflict, InvalidInput, Refused
from stockade.outcomes import State
from stockade.spec.units import format_duration
from stockade_supervisor.backends.docker.network import gate
from stockade_supervisor.backends.docker.sandboxes import recovery
from stockade_supervisor.backends.docker.sandboxes.converge import converge
from stockade_supervisor.backends.docker.sandboxes.halting import halt
from stockade_supervisor.backends.docker.sandboxes.observation import is_alive
from stockade_supervisor.capacity import check_permitted
from stockade_supervisor.journal import JournalUnavailable
from stockade_supervisor.journal.queries import iso
from stockade_supervisor.records.store import Note, Record
from stockade_supervisor.sandboxes import exits, preflight
from stockade_supervisor.sandboxes.leases import STOPPED_BY_HAND, started
from stockade_supervisor.sandboxes.steps import grace
from stockade_supervisor.services import Services

EXTENSION_MARGIN = 0.25
"""The gate may read its deadline at any moment this close to it, so a later extension loses."""


async def extend(services: Services, name: str, seconds: float, reason: str | None, actor: str) -> Record:
    async with services.records.lock(name):
        record = _leased(services, name)
        recovery.refuse(record)
        if record.state is State.QUARANTINED:
            raise Conflict(f"{name} is quarantined. `stockade inspect {name}` says why.")
        _check_in_time(record)
        deadline = record.deadline + seconds
        _check_allowed(services, record, deadline)
        details = {"seconds": seconds, "reason": reason, "expires_at": iso(deadline)}
        try:
            if record.running:
                gate.set_deadline(record.claim, deadline)
                # Only if the new deadline stood in the file before the old one came has the extension won.
                _check_in_time(record)
            gate.mark_used(record.claim)
            note = Note("ttl.extended", details, actor)
            extended = record.extended + seconds
            record = services.records.update(name, note, deadline=deadline, extended=extended, warned=False)
        except Exception:
            if record.running:
                gate.set_deadline(record.claim, record.deadline)
            raise
    await asyncio.to_thread(services.record_copies.sync, name)
    return record


async def stop(services: Services, name: str, actor: str) -> Record:
    """The TTL runs on."""
    async with services.records.lock(name):
        record = _leased(services, name)
        if record.state is State.SET_ASIDE:
            services.records.report(name, Note("sandbox.stopped", {}, actor))
            await halt(services, record, grace(record.spec))
        elif record.running:
            note = Note("sandbox.stopped", {}, actor)
            record = services.records.insist(name, note, state=State.STOPPED, cause=STOPPED_BY_HAND, restart_at=None)
            await halt(services, record, grace(record.spec))
        try:
            services.records.flush()
        except JournalUnavailable as error:
            raise JournalUnavailable(f"{name} is stopped, but that is not recorded yet. {error}") from error
        return record


async def start(services: Services, name: str, values: Mapping[str, str], actor: str) -> Record:
    """After expiry this begins a new TTL. `values` stand in for keys and `pass_env` that a reboot has taken."""
    async with services.records.lock(name):
        old = _leased(services, name)
        now = time.time()
        over = old.state is State.EXPIRED or old.ending or old.deadline <= now
        if old.running and over:
            raise Conflict(f"{name} is expiring right now. Try again in a moment.")
        _restore_values(services, old, values)
        # One that should be running may not be: after a reboot, or where drift is only reported.
        if old.running and await is_alive(services, old.agent_id):
            return old
        check_permitted(services.config, profile=old.spec.profile)
        preflight.check_ports(services, name, old.spec)
        await preflight.check_room(services, name, old.spec)
        if old.state is State.SET_ASIDE:
            await recovery.remove_later_containers(services, old)
        fresh = {"started_at": now, "deadline": now + old.spec.ttl, "extended": 0.0, "warned": False}
        changes = {"state": State.RUNNING, "cause": None, "ending": False, "restarts": 0, "restart_at": None}
        record = services.records.update(name, **changes, **(fresh if over else {}))
        gate.mark_used(record.claim)
        try:
            record = await converge(services, record, new_ttl=over)
        except Exception:
            undone = {key: getattr(old, key) for key in (*changes, *fresh)}
            record = services.records.insist(name, **undone)
            if not record.running:
                await halt(services, record)
            raise
        services.records.report(name, started(record, actor))
        await exits.watch(services, record)
        record = services.records.require(name)
        if failure := await exits.failure(services, record):
            raise InvalidInput(failure)
        return record


def lost_values(services: Services, record: Record) -> list[str]:
    """The names of keys and `pass_env` variables that a reboot has taken."""
    if not record.admitted:
        return []
    kept = services.vault.secrets(record.name)
    passed = record.spec.pass_env if services.vault.passed(record.name) is None else ()
    return [*(name for name in record.spec.secret_names if name not in kept), *passed]


def _leased(services: Services, name: str) -> Record:
    record = services.records.require(name)
    if not record.leased:
        recovery.refuse(record)
        raise Conflict(f"{name} is being deployed or removed. Finish its `up`, or run `stockade down {name}`.")
    return record


def _check_in_time(record: Record) -> None:
    if record.state is State.EXPIRED or record.ending or time.time() > record.deadline - EXTENSION_MARGIN:
        raise Conflict(
            f"Too late: {record.name} has expired, or is being ended. `stockade start {record.name}` begins a new TTL."
        )


def _check_allowed(services: Services, record: Record, deadline: float) -> None:
    bounds = {
        "its max_ttl": record.spec.max_ttl,
        "this host's ceiling (ceilings.ttl)": services.config.ceilings.ttl,
    }
    for what, bound in bounds.items():
        # A millisecond of slack, for the rounding of seconds since 1970.
        if bound is not None and deadline > (latest := (record.started_at or 0) + bound) + 0.001:
            left = format_duration(max(round(latest - record.deadline, 3), 0))
            raise Refused(
                f"That would take {record.name} past {what} of {format_duration(bound)}. At most {left} more."
            )


def _restore_values(services: Services, record: Record, values: Mapping[str, str]) -> None:
    vault, spec = services.vault, record.spec
    given = {name: values[name] for name in spec.secret_names if values.get(name, "").strip()}
    secrets = given | vault.secrets(record.name)
    passed = vault.passed(record.name)
    if passed is None:
        passed = {name: values[name] for name in spec.pass_env if name in values} or None
    vault.store(record.name, secrets, passed)
