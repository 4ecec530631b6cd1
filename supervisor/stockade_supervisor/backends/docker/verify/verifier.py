"""Runs every check on one sandbox."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from stockade.errors import StockadeError
from stockade_supervisor.backends.docker.engine import SeenContainer
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.helpers.launcher import Helpers
from stockade_supervisor.backends.docker.network.gate import GateOf
from stockade_supervisor.backends.docker.sandboxes.observation import Observer
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.docker.verify import confinement, reach, settings, weaknesses
from stockade_supervisor.backends.docker.verify.canaries import probe_network
from stockade_supervisor.backends.docker.verify.processes import probe_processes
from stockade_supervisor.backends.gate_settings import gate_rules
from stockade_supervisor.backends.report import Check, Report
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Records
from stockade_supervisor.vault import Vault

Evidence = TypeVar("Evidence")


class Verifier:
    """Gathers the evidence, and has it judged."""

    def __init__(
        self, engine: Engine, records: Records, vault: Vault, observer: Observer, helpers: Helpers, gate_of: GateOf
    ) -> None:
        self._engine, self._records, self._vault = engine, records, vault
        self._observer, self._helpers, self._gate_of = observer, helpers, gate_of

    async def verify(self, record: Record) -> Report:
        """As `Backend.verify`."""
        box = Placed.of(record)
        networks = box.plan().networks
        if not record.running:
            state = record.state if record.leased else "being deployed"
            return Report([Check("running", False, f"{record.name} is {state}, so nothing can be proved")], [])
        seen = await self._observer.observe(box)
        checks = [settings.configuration(box, seen)]
        if seen.agent is None or seen.agent.status != "running":
            return Report([Check("running", False, "the agent is not running, so nothing can be proved"), *checks], [])
        checks.append(settings.environment(box, seen.agent, self._vault.passed(record.name)))
        probed, warnings = await self._probe(box, seen.agent)
        host = await self._engine.host()
        weak = weaknesses.of_engine(host, networks=bool(networks), ports=bool(record.spec.ports))
        warnings += [warning for network in seen.networks.values() for warning in weaknesses.of_network(host, network)]
        warnings += map(" ".join, weak.values())
        return Report([*checks, *probed], warnings)

    async def _probe(self, box: Placed, agent: SeenContainer) -> tuple[list[Check], list[str]]:
        engine, helpers, gate = self._engine, self._helpers, self._gate_of(box.claim, None)
        networked, config = bool(box.plan().networks), gate.read_settings()
        rules = [gate_rules(box.terms, config, gate.status())] if networked else []
        processes, network = await asyncio.gather(
            _attempt(probe_processes(box, agent, helpers=helpers, records=self._records, engine_url=engine.url)),
            _attempt(probe_network(box, agent, config.revision if config else "", engine=engine, helpers=helpers)),
        )
        checks = [*_judge(confinement.judges(box.spec), processes), *_judge(reach.judges(networked), network), *rules]
        return checks, [] if isinstance(processes, StockadeError) else confinement.socket_warnings(processes)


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
