"""Decides whether a sandbox can be started before its caller is known, and what such a spare is made from."""

import dataclasses
import os
import re
from typing import NamedTuple

from stockade.plan import Claim, Plan, plan
from stockade.plan.program import is_idle
from stockade.spec.sandbox import Egress, SandboxSpec
from stockade_supervisor.records.record import ON_DEMAND, Terms
from stockade_supervisor.workspaces.pins import identity

_FIXED_AT_CREATION = ("image", "profile", "entrypoint", "command", "limits", "tmp", "labels", "mounts")
_ANY_CLAIM = Claim("spare", ON_DEMAND, "", "", "", "")
_ANY_NETWORKED_CLAIM = dataclasses.replace(_ANY_CLAIM, inner_subnet="192.0.2.0/29", outer_subnet="192.0.2.8/29")
# A spare's container would keep such an image from being pruned.
_MADE_BY_STOCKADE = ("stockade/build:", "stockade/snapshot:")
# Begun early, it would end early.
_TIMED_SLEEP = re.compile(r"sleep \d")

Files = tuple[tuple[str, tuple[int, ...]], ...]


class Kind(NamedTuple):
    """Spares of one kind are alike but for their names and addresses."""

    terms: Terms
    """They have no rule, no route and no value of a caller's."""
    networked: bool
    plan: Plan
    files: Files

    @property
    def key(self) -> tuple[SandboxSpec, bool]:
        """What the caller asked for. It stays when a tag moves or a mounted folder is replaced."""
        return self.terms.spec, self.networked


def kind_of(terms: Terms) -> Kind | None:
    """None if no spare can stand for this sandbox."""
    spec, image = terms.spec, terms.agent_image
    if spec.env or spec.pass_env or spec.limits.disk or image.reference.startswith(_MADE_BY_STOCKADE):
        return None
    claim = _ANY_NETWORKED_CLAIM if spec.needs_network else _ANY_CLAIM
    wanted = plan(spec, claim, terms.gate_image, image, {})
    argv = (*wanted.agent.entrypoint, *wanted.agent.command)
    if not is_idle(argv) or _TIMED_SLEEP.search(" ".join(argv)):
        return None
    # A route's variables hold only the gate's URL and a placeholder.
    env = {name: wanted.agent.env[name] for route in spec.credentials for name in (route.url_env, route.secret_env)}
    fixed = {key: getattr(spec, key) for key in _FIXED_AT_CREATION}
    blank = SandboxSpec().model_copy(update=fixed | {"env": env, "egress": Egress(resolvers=spec.egress.resolvers)})
    # Whatever else shapes a container, as ports do, shows here.
    if plan(blank, claim, terms.gate_image, image, {}) != wanted:
        return None
    return Kind(Terms(blank, terms.gate_image, image), spec.needs_network, wanted, mounted_files(spec))


def mounted_files(spec: SandboxSpec) -> Files:
    """Each mount's real path, and what identifies its file. A container holds that, whatever the path names later."""
    return tuple((path, identity(path)) for path in (os.path.realpath(mount.source) for mount in spec.mounts))
