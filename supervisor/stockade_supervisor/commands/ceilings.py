"""Holds a command within the operator's ceilings."""

from collections.abc import Container
from typing import TypeVar

from stockade.client.wire import Frame
from stockade.config import Config
from stockade.spec.model import Model
from stockade.spec.run import CommandSpec, ExecSpec, RunSpec
from stockade_supervisor.capacity import check_ceilings, check_permitted

M = TypeVar("M", bound=Model)
S = TypeVar("S", bound=CommandSpec)
_LIMITS = ("timeout", "max_output", "memory", "cpus", "pids")


def within_ceilings(config: Config, spec: S) -> S:
    """Asking for more is refused. A default that is more comes down to the ceiling."""
    if isinstance(spec, RunSpec):
        check_permitted(config, profile=spec.profile, policy=spec.policy, runtime=spec.runtime)
    limits = {name: getattr(spec, name) for name in _LIMITS if name in type(spec).model_fields}
    check_ceilings(config, **{name: value for name, value in limits.items() if name in spec.model_fields_set})
    return lowered(spec, **{name: getattr(config.ceilings, name) for name in limits})


def lowered(spec: M, **ceilings: float | None) -> M:
    """Bring defaults down to these ceilings. A value that was given stays, for its own check to refuse."""
    changes = {
        name: ceiling
        for name, ceiling in ceilings.items()
        if ceiling is not None
        and ((value := getattr(spec, name)) is None or (name not in spec.model_fields_set and value > ceiling))
    }
    spec = spec.model_copy(update=changes)
    # They still count as not given: a lower ceiling may follow, and a fallback refuses a given limit that it lacks.
    spec.model_fields_set.difference_update(changes)
    return spec


def output_caps(config: Config, spec: CommandSpec, whole: Container[str]) -> dict[Frame, int]:
    """By stream, for a spec that is within the ceilings. One in `whole` has no cap unless somebody has set one."""
    streams, ceiling = (Frame.STDOUT, Frame.STDERR), config.ceilings.max_output
    if "max_output" in spec.model_fields_set:
        return dict.fromkeys(streams, spec.max_output)
    # A terminal is read by a person, for hours.
    default = ceiling if isinstance(spec, ExecSpec) and spec.tty else spec.max_output
    caps = {stream: default for stream in streams if stream.name.lower() not in whole}
    return dict.fromkeys(streams, ceiling) | caps if "max_output" in config.ceilings.model_fields_set else caps
