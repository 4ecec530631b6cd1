"""What the Kubernetes backend and the manifests that install it must agree on."""

import hashlib
from typing import NamedTuple

from stockade.plan.objects import docker_name
from stockade.spec.cluster import Kubernetes
from stockade_egress.pod import layout

SERVICE_ACCOUNT = "stockade"
POD_DIR = layout.POD_DIR
"""Where the containers of a pod share an emptyDir."""
FENCE = "fence"
"""The init container that installs a pod's firewall. It alone is exempt from Pod Security's `restricted`."""
FENCE_COMMAND = ["/usr/bin/python3", "-S", "-P", "/opt/stockade/stockade_egress/pod/__main__.py", "fence"]
EGRESS_LABEL = "stockade.egress"
"""With the value `none`, a NetworkPolicy denies the pod all egress."""


class Right(NamedTuple):
    """Verbs on one resource of the core API group. Without `names`, they hold for all objects in the namespace."""

    resource: str
    verbs: tuple[str, ...]
    names: tuple[str, ...] = ()


def rights(settings: Kubernetes) -> list[Right]:
    """All that the supervisor may do in its namespace. It needs nothing outside it."""
    manage = ("get", "list", "watch", "create", "delete")
    needed = [
        Right("pods", manage),
        Right("pods/exec", ("get", "create")),
        Right("pods/resize", ("patch",)),
        Right("pods/log", ("get",)),
        Right("persistentvolumeclaims", manage),
        Right("events", ("list",)),
    ]
    if settings.pull_secrets:
        needed.append(Right("secrets", ("get",), tuple(settings.pull_secrets)))
    return needed


def own_image(settings: Kubernetes, local_reference: str) -> str:
    """The name by which the cluster knows `stockade/NAME:TAG`, or `stockade/NAME`."""
    if settings.registry is None:
        return local_reference
    return f"{settings.registry}/{local_reference.removeprefix('stockade/')}"


def own_pull_policy(settings: Kubernetes) -> str:
    """Without a registry, a pull would fetch a stranger's image of the same name from Docker Hub."""
    return "Never" if settings.registry is None else "IfNotPresent"


def object_name(home_id: str, sandbox: str, role: str) -> str:
    """A name with `_` gets a digest, so that it differs from the one with `-`."""
    if "_" in sandbox:
        sandbox = f"{sandbox.replace('_', '-')}-{hashlib.sha256(sandbox.encode()).hexdigest()[:8]}"
    return docker_name(home_id, sandbox, role)


def policy_name(settings: Kubernetes) -> str:
    """Of the admission policy and its binding. Both are cluster-wide, so the name holds the namespace."""
    return f"stockade-pods.{settings.namespace}"
