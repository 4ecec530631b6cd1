"""Runs every check on one sandbox. It takes no lock, so it holds up neither an expiry nor a repair."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from stockade.errors import StockadeError
from stockade_supervisor.backends.docker.engine import SeenContainer
from stockade_supervisor.backends.docker.sandboxes.observation import observe
from stockade_supervisor.backends.docker.verify import confinement, reach, settings, weaknesses
from stockade_supervisor.backends.docker.verify.canaries import try_network
from stockade_supervisor.backends.docker.verify.processes import hear_witness
from stockade_supervisor.backends.report import Check, Report
from stockade_supervisor.records.store import Record
from stockade_supervisor.services import Services

Evidence = TypeVar("Evidence")


async def verify(services: Services, record: Record) -> Report:
    networks = record.plan().networks
    if not record.running:
        state = record.state if record.leased else "being deployed"
        return Report([Check("running", False, f"{record.name} is {state}, so nothing can be proved")], [])
    seen = await observe(services, record)
    checks = [settings.configuration(record, seen)]
    if seen.agent is None or seen.agent.status != "running":
        return Report([Check("running", False, "the agent is not running, so nothing can be proved"), *checks], [])
    checks.append(settings.environment(record, seen.agent, services.vault.passed(record.name)))
    probed, warnings = await _probe(services, record, seen.agent)
    host = await services.engine.host()
    weak = weaknesses.of_engine(host, networks=bool(networks), ports=bool(record.spec.ports))
    warnings += [warning for network in seen.networks.values() for warning in weaknesses.of_network(host, network)]
    warnings += map(" ".join, weak.values())
    return Report([*checks, *probed], warnings)


async def _probe(services: Services, record: Record, agent: SeenContainer) -> tuple[list[Check], list[str]]:
    networked, config = bool(record.plan().networks), settings.gate_config(record)
    rules = [settings.gate_rules(record, config)] if networked else []
    told, trial = await asyncio.gather(
        _attempt(hear_witness(services, record, agent)),
        _attempt(try_network(services, record, agent, config.revision if config else "")),
    )
    checks = [
        *_judge(confinement.judges(record.spec), told),
        *_judge(reach.judges(networked), trial),
        *rules,
    ]
    return checks, [] if isinstance(told, StockadeError) else confinement.socket_warnings(told)


async def _attempt(gathering: Awaitable[Evidence]) -> Evidence | StockadeError:
    try:
        return await gathering
    except StockadeError as error:
        return error
    except ValueError:
        return StockadeError("the probe's report was cut short")


def _judge(judges: Sequence[Callable[[Evidence], Check]], evidence: Evidence | StockadeError) -> list[Check]:
    if isinstance(evidence, StockadeError):
        return [Check.not_run(judge.__name__, str(evidence)) for judge in judges]
    return [judge(evidence) for judge in judges]
