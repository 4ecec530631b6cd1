"""The `kubernetes` section of config.yaml: which cluster holds the sandboxes, and how their pods are placed."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from stockade.spec.fields import Distinct, Duration, Exact, Filled, Listed, Space, Text, matching, number, whole
from stockade.spec.model import Model
from stockade.spec.units import GIB

_NAME = "Expected the name of an object in the cluster: lower-case letters, digits, - and dots."
_ObjectName = Annotated[str, BeforeValidator(matching(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?", _NAME))]
_Namespace = Annotated[
    str,
    BeforeValidator(matching(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", "Expected a namespace's name, like stockade.")),
]
_Registry = Annotated[
    str,
    BeforeValidator(
        matching(
            r"[a-z0-9.-]+(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)*",
            "Expected a registry and a path in it, like registry.example.com/stockade.",
        )
    ),
]


class Toleration(Model):
    """A taint that Stockade's pods may run under. The keys are those of a pod's spec."""

    key: Filled | None = Field(default=None, description="The taint's key. Default: any.")
    operator: Literal["Equal", "Exists"] = Field(default="Equal", description="`Exists` matches any value.")
    value: Text | None = Field(default=None, description="The taint's value.")
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = Field(
        default=None, description="The taint's effect. Default: any."
    )
    tolerationSeconds: Annotated[int, BeforeValidator(whole(0, 10**9))] | None = Field(
        default=None, description="How long a pod stays under NoExecute. Default: for ever."
    )

    if TYPE_CHECKING:

        def __init__(self, **values: Any) -> None: ...


class Kubernetes(Model):
    """The cluster on which sandboxes and runs are made."""

    namespace: _Namespace = Field(default="stockade", description="Where the pods and volume claims go.")
    kubeconfig: Filled | None = Field(
        default=None,
        description="A path starts at the home. Default: the pod's service account, KUBECONFIG or ~/.kube/config.",
    )
    context: Filled | None = Field(default=None, description="A context of the kubeconfig. Default: its current one.")
    registry: _Registry | None = Field(
        default=None, description="Where Stockade's images are pushed to. Default: the nodes have them already."
    )
    pull_secrets: Distinct[_ObjectName] = Field(default=(), description="Secrets with logins for registries.")
    runtime_class: _ObjectName | None = Field(default=None, description="The pods' runtimeClassName.")
    node_selector: dict[Exact, Text] = Field(default_factory=dict, description="Labels that a pod's node must have.")
    tolerations: Listed[Toleration] = Field(default=(), description="Taints that the pods may run under.")
    storage_class: _ObjectName | None = Field(default=None, description="Of the claims. Default: the cluster's.")
    volume_size: Space = Field(default=10 * GIB, description="What a claim asks for, without limits.disk.")
    schedule_timeout: Duration = Field(
        default=15.0, description="How long a pod waits for a node. Raise it where an autoscaler adds them."
    )
    cpu_overcommit: Annotated[float, BeforeValidator(number(1, 1_000_000))] = Field(
        default=32.0, description="A pod requests its CPU limit divided by this."
    )

    if TYPE_CHECKING:

        def __init__(self, **values: Any) -> None: ...
