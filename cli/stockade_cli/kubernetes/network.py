"""NetworkPolicies: a second barrier behind the fence, on clusters whose network plugin enforces them."""

from collections.abc import Sequence
from typing import Any

from stockade.plan import ROLE_LABEL
from stockade.plan.cluster import EGRESS_LABEL
from stockade.spec.cluster import Kubernetes
from stockade_cli.kubernetes.objects import Object, declare
from stockade_cli.kubernetes.supervisor import API_PORT, METRICS_PORT, NAME, SELECTOR


def around_sandboxes(settings: Kubernetes) -> list[Object]:
    """The supervisor reaches these pods through the API server, so nothing needs a way in."""
    roles = {"matchExpressions": [{"key": ROLE_LABEL, "operator": "In", "values": ["agent", "run", "helper"]}]}
    offline = {"matchLabels": {EGRESS_LABEL: "none"}}
    return [
        _policy(settings, "stockade-no-ingress", podSelector=roles, policyTypes=["Ingress"]),
        _policy(settings, "stockade-no-egress", podSelector=offline, policyTypes=["Egress"]),
    ]


def around_supervisor(settings: Kubernetes, callers: Sequence[str]) -> Object:
    """Lets in every pod but Stockade's, and `callers`. A rule for all addresses would match sandboxes too."""
    not_ours = {"matchExpressions": [{"key": ROLE_LABEL, "operator": "DoesNotExist"}]}
    api, metrics = ({"port": port, "protocol": "TCP"} for port in (API_PORT, METRICS_PORT))
    rules: list[Object] = [{"from": [{"namespaceSelector": {}, "podSelector": not_ours}], "ports": [api, metrics]}]
    if callers:
        rules.append({"from": [{"ipBlock": {"cidr": cidr}} for cidr in callers], "ports": [api]})
    return _policy(settings, NAME, podSelector={"matchLabels": SELECTOR}, policyTypes=["Ingress"], ingress=rules)


def _policy(settings: Kubernetes, name: str, **spec: Any) -> Object:
    return declare("networking.k8s.io/v1", "NetworkPolicy", name, settings.namespace, spec=spec)
