"""Checks what Docker and the gate were told against the plan."""

from collections.abc import Iterator

from stockade.plan.sandbox import route_name
from stockade_egress import contract
from stockade_supervisor.backends.decisions import ProxyStatus
from stockade_supervisor.backends.docker.engine import SeenContainer
from stockade_supervisor.backends.docker.sandboxes import drift
from stockade_supervisor.backends.docker.sandboxes.observation import Observation
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.report import Check


def configuration(box: Placed, seen: Observation) -> Check:
    faults = (f"{each.field} is {each.found}, not {each.expected}" for each in drift.compare(box, seen))
    return Check.of("configuration", faults, "containers, networks and volume match the plan")


def environment(box: Placed, agent: SeenContainer, passed: dict[str, str] | None) -> Check:
    """`passed` is None when a reboot has taken the values of `pass_env`."""
    unknown = tuple(box.spec.pass_env) if passed is None else ()
    names = drift.env_differences(box.plan(passed).agent, box.terms.agent_image, agent, unknown)
    faults = [f"not as declared: {', '.join(names)}"] if names else []
    keys = ", and placeholders for keys" if box.spec.credentials else ""
    return Check.of("environment", faults, f"only declared variables{keys}")


def gate_rules(box: Placed, config: contract.GateConfig | None, status: ProxyStatus) -> Check:
    if config is None:
        return Check("gate_rules", False, "the gate's settings are missing or damaged")
    counts = f"{len(config.allow)} allowed, {len(config.private)} private, {len(config.routes)} with keys"
    return Check.of("gate_rules", _rule_faults(box, config, status), f"as declared: {counts}")


def _rule_faults(box: Placed, config: contract.GateConfig, status: ProxyStatus) -> Iterator[str]:
    egress = box.spec.egress
    routes = [
        contract.Route(route_name(each), each.upstream, each.header, each.secret_env, each.methods, each.paths)
        for each in box.spec.credentials
    ]
    agreements = {
        "egress.allow": set(config.allow) == set(map(contract.parse_target, egress.allow)),
        "egress.private": set(config.private) == {contract.PrivateRule(r.host, r.port, r.cidr) for r in egress.private},
        "egress.upstream_proxy": config.upstream_proxy == egress.upstream_proxy,
        "egress.extra_ca": config.extra_ca == box.terms.extra_ca,
        "credentials": set(config.routes) == set(routes),
    }
    yield from (f"the gate's {key} is not as declared" for key, agrees in agreements.items() if not agrees)
    if status.problem or status.revision != config.revision:
        yield f"the gate has not put its settings in force ({status.problem or 'its proxy is not running'})"
