"""The namespace, the supervisor's rights in it, and its quota."""

from stockade.config import Config
from stockade.plan.cluster import SERVICE_ACCOUNT, rights
from stockade.spec.cluster import Kubernetes
from stockade_cli.kubernetes.objects import Object, declare, present

_RBAC = "rbac.authorization.k8s.io"
_RBAC_API = "rbac.authorization.k8s.io/v1"
# For the supervisor's own pod and claim, and for canaries.
_SPARE = 10


def namespace(settings: Kubernetes) -> Object:
    """No stricter level of Pod Security allows the fence its NET_ADMIN. The admission policy takes their place."""
    declared = declare("v1", "Namespace", settings.namespace, None)
    declared["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = "privileged"
    return declared


def account(settings: Kubernetes) -> list[Object]:
    rules = [
        present(apiGroups=[""], resources=[right.resource], verbs=list(right.verbs), resourceNames=list(right.names))
        for right in rights(settings)
    ]
    named = (SERVICE_ACCOUNT, settings.namespace)
    return [
        declare("v1", "ServiceAccount", *named, automountServiceAccountToken=False),
        declare(_RBAC_API, "Role", *named, rules=rules),
        declare(
            _RBAC_API,
            "RoleBinding",
            *named,
            roleRef={"apiGroup": _RBAC, "kind": "Role", "name": SERVICE_ACCOUNT},
            subjects=[{"kind": "ServiceAccount", "name": SERVICE_ACCOUNT, "namespace": settings.namespace}],
        ),
    ]


def quota(settings: Kubernetes, config: Config) -> Object:
    """Twice what the ceilings allow: a pod may have a helper or a predecessor, and a claim may outlive its sandbox."""
    ceilings = config.ceilings
    pods = 2 * (ceilings.sandboxes + ceilings.runs + config.pool.total) + _SPARE
    claims = 2 * ceilings.sandboxes + ceilings.snapshots + _SPARE
    hard = {"pods": _quantity(pods), "persistentvolumeclaims": _quantity(claims)}
    return declare("v1", "ResourceQuota", "stockade", settings.namespace, spec={"hard": hard})


def _quantity(count: int) -> str:
    """As the API server spells it, so that a second `kubectl apply` sees no change."""
    return f"{count // 1000}k" if count % 1000 == 0 else str(count)
