"""Holds a command within the operator's ceilings."""

from typing import TypeVar

from stockade.config import Config
from stockade.run_spec import CommandSpec, RunSpec
from stockade_supervisor.capacity import check_ceilings, check_permitted

S = TypeVar("S", bound=CommandSpec)
_LIMITS = ("timeout", "max_output", "memory", "cpus", "pids")


def within_ceilings(config: Config, spec: S) -> S:
    """Asking for more is refused. A default that is more comes down to the ceiling."""
    if isinstance(spec, RunSpec):
        check_permitted(config, profile=spec.profile, policy=spec.policy)
    limits = {name: getattr(spec, name) for name in _LIMITS if name in type(spec).model_fields}
    check_ceilings(config, **{name: value for name, value in limits.items() if name in spec.model_fields_set})
    lowered = {
        name: ceiling
        for name, value in limits.items()
        if (ceiling := getattr(config.ceilings, name)) is not None and (value is None or value > ceiling)
    }
    spec = spec.model_copy(update=lowered)
    # These still count as not given, since a fallback refuses a given limit that it cannot honour.
    spec.model_fields_set.difference_update(lowered)
    return spec
