"""Checks what Docker was told against the plan."""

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
