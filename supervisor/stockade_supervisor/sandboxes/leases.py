"""Admits the containers that Pulumi has created: checks them against the plan, then starts them."""

import dataclasses
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from stockade.errors import Conflict, InvalidInput, Refused
from stockade.outcomes import State
from stockade.plan import Image
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.actors import Actor
from stockade_supervisor.backends.docker.images import unwanted
from stockade_supervisor.backends.docker.network import gate
from stockade_supervisor.backends.docker.sandboxes.converge import converge
from stockade_supervisor.backends.docker.sandboxes.drift import env_differences, fixed_differences
from stockade_supervisor.backends.docker.sandboxes.halting import halt
from stockade_supervisor.backends.docker.sandboxes.observation import is_alive, observe
from stockade_supervisor.backends.docker.storage import quota, volumes
from stockade_supervisor.journal.masking import masked, secret_values
from stockade_supervisor.journal.queries import iso
from stockade_supervisor.records.store import Note, Record, Terms
from stockade_supervisor.sandboxes import exits, expiry, preflight
from stockade_supervisor.sandboxes.claims import owned
from stockade_supervisor.sandboxes.steps import grace
from stockade_supervisor.services import Services

STOPPED_BY_HAND = "stopped"


@dataclass(frozen=True)
class Request:
    """A resolved spec, and the values that its names stand for."""

    spec: SandboxSpec
    passed: Mapping[str, str] = field(repr=False)
    secrets: Mapping[str, str] = field(repr=False)

    def __post_init__(self) -> None:
        if missing := set(self.spec.secret_names) - self.secrets.keys():
            raise InvalidInput(f"No value was given for the secret {', '.join(sorted(missing))}. Set it.")

    def terms(self, gate_image: Image, agent_image: Image) -> Terms:
        return Terms(self.spec, gate_image, agent_image, preflight.read_extra_ca(self.spec))


def shown_spec(spec: SandboxSpec) -> dict[str, Any]:
    return dict(masked(spec.model_dump(mode="json"), secret_values(spec.env)))


def started(record: Record, actor: str) -> Note:
    return Note("sandbox.started", {"expires_at": iso(record.deadline), "profile": record.spec.profile}, actor)


async def lease(
    services: Services,
    name: str,
    owner: str,
    request: Request,
    terms: Terms,
    ids: tuple[str, ...],
    actor: Actor,
) -> list[str]:
    """Return notices for the user. `ids` are the gate's, the agent's and any timer's."""
    async with services.records.lock(name):
        old = owned(services, name, owner)
        if old is None:
            raise Conflict(f"{name} has no claim in {services.home.path}. Use the STOCKADE_HOME that deployed it.")
        await preflight.check_spec(services, name, request.spec, actor)
        if old.leased and old.declared_ids == ids:
            record, notices = await _amend(services, old, request, terms, actor), []
        else:
            notices = await _admit(services, old, request, terms, ids, actor)
            record = services.records.require(name)
        await quota.let_go(name)
        if old.admitted and old.spec.build and old.terms.agent_image.id != terms.agent_image.id:
            await unwanted.discard(services, old.terms.agent_image.id)
    notices += record.plan().notices
    if old.old_volume and not old.admitted:
        notices.append(f"{name} reuses the data of an earlier sandbox. `stockade down {name} --purge` deletes it.")
    if record.state is not State.RUNNING and record.cause not in expiry.BY_ITSELF:
        notices.append(f"{name} is {record.state} and stays so. `stockade start {name}` starts it.")
    return notices


async def end_lease(services: Services, name: str, owner: str) -> None:
    """Make way for Pulumi, which is about to replace or delete the containers. The TTL runs on."""
    async with services.records.lock(name):
        if (record := owned(services, name, owner)) and record.admitted:
            await _vacate(services, record)


async def _vacate(services: Services, record: Record) -> Record:
    services.records.insist(record.name, leased=False, restart_at=None)
    await halt(services, record, grace(record.spec))
    for ref in record.container_ids:
        if ref not in record.declared_ids:
            await services.engine.containers.remove(ref)
    for ref in record.remade_networks.values():
        await services.engine.networks.remove(ref)
    return services.records.insist(record.name, remade_networks={})


def _with_terms(record: Record, terms: Terms) -> Record:
    """A new TTL counts from the same start, and keeps the extensions. It revives nothing."""
    record = dataclasses.replace(record, admitted=terms)
    over = record.state is State.EXPIRED or record.ending or record.deadline <= time.time()
    if record.started_at is None or over:
        return record
    allowed = min(terms.spec.ttl + record.extended, terms.spec.max_ttl or float("inf"))
    deadline = max(record.started_at + allowed, time.time())
    return dataclasses.replace(record, deadline=deadline, warned=record.warned and deadline <= record.deadline)


async def _amend(services: Services, old: Record, request: Request, terms: Terms, actor: Actor) -> Record:
    record = _with_terms(old, terms)
    new_values = record.spec.pass_env and services.vault.passed(record.name) != request.passed
    if new_values or old.plan() != record.plan():
        await _check_containers(services, record, request)
    services.vault.store(record.name, request.secrets, request.passed)
    details = {"spec": shown_spec(record.spec), "expires_at": iso(record.deadline)}
    services.records.save(record, Note("sandbox.updated", details, actor.name))
    revision = gate.configure(services, record.claim, record.spec, terms.extra_ca)
    if record.running:
        gate.set_deadline(record.claim, record.deadline)
        if record.deadline > time.time() + 1:
            await gate.until_ready(record.claim, revision, lambda: is_alive(services, record.gate_id))
    return record


async def _admit(
    services: Services, old: Record, request: Request, terms: Terms, ids: tuple[str, ...], actor: Actor
) -> list[str]:
    if old.leased:
        old = await _vacate(services, old)
    gate_id, agent_id, timer_id = (*ids, None)[:3]
    record = dataclasses.replace(
        _with_terms(old, terms), declared_ids=ids, gate_id=gate_id, agent_id=agent_id, timer_id=timer_id, stand_ins={}
    )
    await _check_containers(services, record, request)
    services.vault.store(record.name, request.secrets, request.passed)
    if record.state is State.STOPPED and record.cause != STOPPED_BY_HAND:
        record = dataclasses.replace(record, state=State.RUNNING, cause=None, restarts=0)
    if record.state is State.RUNNING:
        await preflight.check_room(services, record.name, terms.spec)
    first, now = record.started_at is None, time.time()
    if first:
        record = dataclasses.replace(record, started_at=now, deadline=now + terms.spec.ttl)
    notes = [Note("sandbox.created" if first else "sandbox.updated", {"spec": shown_spec(terms.spec)}, actor.name)]
    if first and record.old_volume:
        notes.append(Note("volume.reused", {"volume": record.claim.docker_name("data")}, actor.name))
    notices = await _drop_old_files(services, old, record)
    notes += [Note("volume.dropped", {"reason": reason}, actor.name) for reason in notices]
    record = services.records.save(dataclasses.replace(record, leased=True), *notes)
    if record.state is State.RUNNING and not record.ending and (first or record.deadline > time.time()):
        notices += await _start(services, record, actor, first)
    return notices


async def _drop_old_files(services: Services, old: Record, record: Record) -> list[str]:
    """Return a notice if the new agent lacks files that the old one could have written."""
    dropped = await volumes.remove_others(services, record.name, record.plan().folders.values())
    if old.started_at and old.agent_id != record.agent_id and (dropped or not old.plan().agent.read_only):
        return [f"{record.name} starts from its image's files again. Only /data is as it was."]
    return []


async def _start(services: Services, record: Record, actor: Actor, first: bool) -> list[str]:
    try:
        record = await converge(services, record, new_ttl=first)
    except Exception:
        # A sandbox that never ran has not begun its TTL.
        never_ran = {"started_at": None} if first else {}
        record = services.records.insist(record.name, leased=False, **never_ran)
        await halt(services, record)
        raise
    services.records.report(record.name, started(record, actor.name))
    return await exits.watch(services, record)


async def _check_containers(services: Services, record: Record, request: Request) -> None:
    """Set the PID limit, for which Pulumi's Docker provider has no argument, and refuse any departure."""
    plan, seen = record.plan(request.passed), await observe(services, record)
    problems = []
    for role, planned in plan.containers.items():
        found, image = seen.container(role), record.terms.agent_image if role == "agent" else record.terms.gate_image
        if found is None:
            problems.append(f"the {role} container does not exist")
            continue
        wrong = fixed_differences(planned, found)
        problems += [f"{role}.{name} is {value!r}, not {expected!r}" for name, expected, value in wrong]
        problems += [f"{role}.env.{name} differs" for name in env_differences(planned, image, found)]
        if not wrong:
            await services.engine.containers.set_limits(found.id, planned)
    if problems:
        raise Refused(
            f"{record.name} was not admitted, as it departs from its plan: {'; '.join(problems)}. "
            "Run `pulumi up --refresh`, and drop any transformation that changes these containers."
        )
