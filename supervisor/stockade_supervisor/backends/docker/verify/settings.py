"""Checks what Docker and the gate were told against the plan."""

from collections.abc import Iterator
from pathlib import Path

from stockade.plan.sandbox import route_name
from stockade_egress import contract
from stockade_supervisor.backends.docker.engine import SeenContainer
from stockade_supervisor.backends.docker.network.spool import gate_status, spool_folder
from stockade_supervisor.backends.docker.sandboxes import drift
from stockade_supervisor.backends.docker.sandboxes.observation import Observation
from stockade_supervisor.backends.report import Check
from stockade_supervisor.records.store import Record


def configuration(record: Record, seen: Observation) -> Check:
    faults = (f"{each.field} is {each.found}, not {each.expected}" for each in drift.compare(record, seen))
    return Check.of("configuration", faults, "containers, networks and volume match the plan")


def environment(record: Record, agent: SeenContainer, passed: dict[str, str] | None) -> Check:
    """`passed` is None when a reboot has taken the values of `pass_env`."""
    unknown = tuple(record.spec.pass_env) if passed is None else ()
    names = drift.env_differences(record.plan(passed).agent, record.terms.agent_image, agent, unknown)
    faults = [f"not as declared: {', '.join(names)}"] if names else []
    keys = ", and placeholders for keys" if record.spec.credentials else ""
    return Check.of("environment", faults, f"only declared variables{keys}")


def gate_config(record: Record) -> contract.GateConfig | None:
    try:
        return contract.GateConfig.from_json(Path(record.claim.folder, "control", contract.CONFIG_FILE).read_bytes())
    except (OSError, ValueError):
        return None


def gate_rules(record: Record, config: contract.GateConfig | None) -> Check:
    if config is None:
        return Check("gate_rules", False, "the gate's settings are missing or damaged")
    counts = f"{len(config.allow)} allowed, {len(config.private)} private, {len(config.routes)} with keys"
    return Check.of("gate_rules", _rule_faults(record, config), f"as declared: {counts}")


def _rule_faults(record: Record, config: contract.GateConfig) -> Iterator[str]:
    egress = record.spec.egress
    routes = [
        contract.Route(route_name(each), each.upstream, each.header, each.secret_env, each.methods, each.paths)
        for each in record.spec.credentials
    ]
    agreements = {
        "egress.allow": set(config.allow) == set(map(contract.parse_target, egress.allow)),
        "egress.private": set(config.private) == {contract.PrivateRule(r.host, r.port, r.cidr) for r in egress.private},
        "egress.upstream_proxy": config.upstream_proxy == egress.upstream_proxy,
        "egress.extra_ca": config.extra_ca == record.terms.extra_ca,
        "credentials": set(config.routes) == set(routes),
    }
    yield from (f"the gate's {key} is not as declared" for key, agrees in agreements.items() if not agrees)
    status = gate_status(spool_folder(record.claim))
    if status.get("problem") or status.get("revision") != config.revision:
        yield f"the gate has not put its settings in force ({status.get('problem') or 'its proxy is not running'})"
