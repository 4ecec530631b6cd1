"""Puts an API server's refusals into one line each, with the remedy. Pure."""

import re

from stockade.errors import EngineUnavailable, NoCapacity, Refused, StockadeError, Unavailable

APPLY = "`stockade kubernetes manifests | kubectl apply -f -`"
_LONGEST = 600


class Rejected(Unavailable):
    """A refusal that only its caller can put into words."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"The cluster refused: {detail}.")
        self.status, self.detail = status, detail


def one_line(text: object) -> str:
    """Others choose these words, and they are shown on terminals."""
    words = "".join(char if char.isprintable() else " " for char in str(text)).split()
    return " ".join(words)[:_LONGEST].rstrip(".")


def is_passing(status: int, message: str) -> bool:
    """Whether the same request may well succeed in a moment. None of these has been carried out."""
    busy_quota = "resourcequotas" in message if status == 409 else "status unknown for quota" in message
    return status == 429 or busy_quota or 'serviceaccount "default" not found' in message


def explained(status: int, message: str, namespace: str) -> StockadeError:
    detail = one_line(re.sub(r'^\w+ "[^"]*" is (forbidden|invalid): ', "", message) or f"status {status}")
    if status == 401:
        return Unavailable("The cluster does not accept the supervisor's login. Renew the kubeconfig's token.")
    if status == 429 or (status >= 502 and "dialing backend" not in detail):
        return EngineUnavailable(f"The cluster's API server is overloaded or starting ({detail}). Try again.")
    if "exceeded quota" in detail or "failed quota" in detail:
        return NoCapacity(
            f"No capacity: the namespace {namespace} has {detail}. Remove a sandbox or its data with "
            "`stockade down NAME --purge`, or raise the ResourceQuota."
        )
    if right := re.search(r'User "([^"]*)" cannot (\w+) resource "([^"]*)"', detail):
        user, verb, resource = right.groups()
        return Refused(f"RBAC does not let {user} {verb} {resource} in the namespace {namespace}. Apply {APPLY}.")
    if "violates PodSecurity" in detail:
        return Refused(
            f"The namespace {namespace} refuses the fence, a container that needs NET_ADMIN to close a pod's network: "
            f"its Pod Security level is too strict. Apply {APPLY}, whose admission policy takes that level's place."
        )
    if "AdmissionPolicy" in detail or "admission webhook" in detail:
        return Refused(
            f"The namespace {namespace} refuses Stockade's pod ({detail}). Exempt its `fence` container from that "
            f"policy. If the policy is Stockade's, apply {APPLY} again."
        )
    if f'namespaces "{namespace}" not found' in detail:
        return Refused(f"The cluster has no namespace {namespace}. Make it with {APPLY}.")
    if "RuntimeClass" in detail:
        return Refused(f"The cluster refused: {detail}. Correct kubernetes.runtime_class in config.yaml.")
    return Rejected(status, detail)
