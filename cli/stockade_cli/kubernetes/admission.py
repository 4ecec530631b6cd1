"""The admission policy: `restricted` for every container in the namespace but the fence, which is pinned instead."""

import json

from stockade.plan.cluster import FENCE, FENCE_COMMAND, POD_DIR, SERVICE_ACCOUNT, own_image, policy_name
from stockade.spec.cluster import Kubernetes
from stockade_cli.kubernetes.objects import Object, declare
from stockade_cli.kubernetes.restricted import RULES, Rule, only_volumes

_API = "admissionregistration.k8s.io/v1"
_VARIABLES = {
    "containers": (
        "dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([])) +\n"
        "dyn(object.spec.?ephemeralContainers.orValue([]))"
    ),
    # A name is unique among a pod's containers of all kinds.
    "fences": f"variables.containers.filter(c, c.name == '{FENCE}')",
    "unexempt": f"variables.containers.filter(c, c.name != '{FENCE}')",
    "contexts": "([dyn(object.spec)] + variables.containers).map(c, has(c.securityContext), c.securityContext)",
    "volumes": "object.spec.?volumes.orValue([])",
}
# Each of these could run other code in the fence, or keep it running beside the agent.
_NOT_IN_THE_FENCE = (
    *("env", "envFrom", "workingDir", "volumeDevices", "restartPolicy"),
    *("lifecycle", "livenessProbe", "readinessProbe", "startupProbe"),
)


def admission(settings: Kubernetes) -> list[Object]:
    """The policy and its binding."""
    name = policy_name(settings)
    pods = {
        "apiGroups": [""],
        "apiVersions": ["v1"],
        "operations": ["CREATE", "UPDATE"],
        "resources": ["pods", "pods/ephemeralcontainers"],
        "scope": "Namespaced",
    }
    here = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": settings.namespace}},
        "objectSelector": {},
        "matchPolicy": "Equivalent",
    }
    # A pod that an earlier policy admitted must still be able to lose its finalizers.
    changed = {"name": "spec-changed", "expression": "request.operation == 'CREATE' || object.spec != oldObject.spec"}
    rules = (*RULES, *_fence_rules(settings), *_account_rules(settings))
    policy = {
        "failurePolicy": "Fail",
        "matchConstraints": {**here, "resourceRules": [pods]},
        "matchConditions": [changed],
        "variables": [{"name": variable, "expression": value} for variable, value in _VARIABLES.items()],
        "validations": [{**rule._asdict(), "reason": "Forbidden"} for rule in rules],
    }
    binding = {"policyName": name, "validationActions": ["Deny"], "matchResources": here}
    return [
        declare(_API, "ValidatingAdmissionPolicy", name, None, spec=policy),
        declare(_API, "ValidatingAdmissionPolicyBinding", name, None, spec=binding),
    ]


def _fence_rules(settings: Kubernetes) -> list[Rule]:
    repository = own_image(settings, "stockade/pod-gate")
    image = f"^{repository.replace('.', '[.]')}:[A-Za-z0-9_.-]+(@sha256:[0-9a-f]+)?$"
    checks = {
        f"has(object.spec.initContainers) && object.spec.initContainers[0].name == '{FENCE}'": (
            "must be the first init container. Move it, or give it another name."
        ),
        f"c.image.matches('{image}')": (
            f"must have the image {repository}:TAG. If the registry has changed, apply "
            "`stockade kubernetes manifests` again."
        ),
        f"c.?command.orValue([]) == {json.dumps(FENCE_COMMAND)} && size(c.?args.orValue([])) == 1": (
            f"must have the command `{' '.join(FENCE_COMMAND)}`, and one argument."
        ),
        " && ".join(f"!has(c.{field})" for field in _NOT_IN_THE_FENCE): (
            f"must have none of {', '.join(_NOT_IN_THE_FENCE)}. Keep webhooks from adding them."
        ),
        f"""c.?volumeMounts.orValue([]).all(m,
  m.mountPath == '{POD_DIR}' && !has(m.subPath) && !has(m.subPathExpr) &&
  variables.volumes.exists(v, v.name == m.name && has(v.emptyDir)))""": (
            f"must mount only an emptyDir at {POD_DIR}. Remove other mounts, and set automountServiceAccountToken "
            "to false."
        ),
        # The kubelet mounts a file there, which could hide one of the image's.
        "c.terminationMessagePath == '/dev/termination-log'": "must keep the default terminationMessagePath.",
        """c.?securityContext.?readOnlyRootFilesystem.orValue(false) &&
  c.?securityContext.?capabilities.?add.orValue([]).all(a, a == 'NET_ADMIN')""": (
            "must set readOnlyRootFilesystem to true, and add no capability but NET_ADMIN."
        ),
    }
    if settings.registry is None:
        checks["c.imagePullPolicy == 'Never'"] = "must have the imagePullPolicy Never, since no registry is set."
    return [
        Rule(f"variables.fences.all(c, {check})", f"The container `{FENCE}` {demand}")
        for check, demand in checks.items()
    ]


def _account_rules(settings: Kubernetes) -> list[Rule]:
    """Without these, the right to create pods would be the right to read every secret and to act as every account."""
    checks = {
        "!object.spec.?automountServiceAccountToken.orValue(true)": "Set automountServiceAccountToken to false.",
        f"object.spec.?serviceAccountName.orValue('default') in ['default', '{SERVICE_ACCOUNT}']": (
            "Remove serviceAccountName."
        ),
        only_volumes("emptyDir", "persistentVolumeClaim", "downwardAPI"): (
            "Use only emptyDir, persistentVolumeClaim and downwardAPI volumes."
        ),
        """variables.containers.all(c, !has(c.envFrom) && c.?env.orValue([]).all(e,
  !e.?valueFrom.?secretKeyRef.hasValue() && !e.?valueFrom.?configMapKeyRef.hasValue()))""": (
            "Remove envFrom, secretKeyRef and configMapKeyRef."
        ),
    }
    another = f"request.userInfo.username != 'system:serviceaccount:{settings.namespace}:{SERVICE_ACCOUNT}'"
    why = f"A pod that the account `{SERVICE_ACCOUNT}` makes gets no secret, ConfigMap or token."
    return [Rule(f"{another} ||\n{check}", f"{why} {remedy}") for check, remedy in checks.items()]
