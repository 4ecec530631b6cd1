"""A supervisor in the cluster: its home, its files, its pod and its services."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stockade.plan import ROLE_LABEL
from stockade.plan.cluster import SERVICE_ACCOUNT, own_pull_policy
from stockade.spec.cluster import Kubernetes
from stockade_cli.kubernetes.objects import LABELS, Object, declare, present

NAME = "stockade-supervisor"
SELECTOR = {ROLE_LABEL: "supervisor"}
API_PORT, METRICS_PORT = 9478, 9477
TLS_SECRET, ENV_SECRET = "stockade-tls", "stockade-env"
LISTENER = {"address": f"0.0.0.0:{API_PORT}", "cert": "/etc/stockade/tls/tls.crt", "key": "/etc/stockade/tls/tls.key"}

_SERVICE, _HOME, _CONFIG, _TEMPLATES = "stockade", "stockade-home", "stockade-config", "stockade-templates"
_UID = 10001
_MOUNTS = {
    "home": "/var/lib/stockade",
    "config": "/etc/stockade/config",
    "templates": "/etc/stockade/templates",
    "tls": "/etc/stockade/tls",
    "shm": "/dev/shm",
    "tmp": "/tmp",
}
# Links, since a file that is mounted by itself follows no update, and would have root make the home.
_MAKE_HOME = f"""set -e
mkdir -p "$STOCKADE_HOME"
cd "$STOCKADE_HOME"
chmod 00700 .
rm -f config.yaml policy.yaml
ln -s {_MOUNTS["config"]}/*.yaml .
ln -sfT {_MOUNTS["templates"]} templates
"""


class Supervisor(NamedTuple):
    """What the command line decides about it. Sizes are Kubernetes quantities."""

    image: str
    home_size: str
    memory: str
    callers: Sequence[str]
    """Address ranges outside the cluster, for which it gets a load balancer."""


def storage(
    settings: Kubernetes, supervisor: Supervisor, files: Mapping[str, str], templates: Mapping[str, str]
) -> list[Object]:
    claim = present(
        accessModes=["ReadWriteOnce"],
        storageClassName=settings.storage_class,
        resources={"requests": {"storage": supervisor.home_size}},
    )
    return [
        declare("v1", "PersistentVolumeClaim", _HOME, settings.namespace, spec=claim),
        declare("v1", "ConfigMap", _CONFIG, settings.namespace, data=files),
        declare("v1", "ConfigMap", _TEMPLATES, settings.namespace, **present(data=templates)),
    ]


def services(settings: Kubernetes, supervisor: Supervisor) -> list[Object]:
    api, metrics = {"name": "api", "port": API_PORT}, {"name": "metrics", "port": METRICS_PORT}
    # /readyz fails while the API server is away. Callers should then hear why, and still reach the journal.
    common = {"selector": SELECTOR, "publishNotReadyAddresses": True}
    found = [declare("v1", "Service", _SERVICE, settings.namespace, spec=common | {"ports": [api, metrics]})]
    if supervisor.callers:
        # Without the metrics, which need no token. `Local` keeps the caller's address, for the NetworkPolicy.
        outside = {
            "type": "LoadBalancer",
            "externalTrafficPolicy": "Local",
            "loadBalancerSourceRanges": list(supervisor.callers),
            "ports": [api],
        }
        found.append(declare("v1", "Service", f"{_SERVICE}-external", settings.namespace, spec=common | outside))
    return found


def stateful_set(settings: Kubernetes, supervisor: Supervisor, files: Mapping[str, str]) -> Object:
    """Unlike a Deployment, it starts no second pod while the first may still run."""
    # The policy is read again when it changes, so only its coming or going needs a restart.
    checksum = hashlib.sha256(repr((files["config.yaml"], sorted(files))).encode()).hexdigest()
    annotations = {
        "checksum/config": checksum,
        "kubectl.kubernetes.io/default-container": "supervisor",
        "prometheus.io/scrape": "true",
        "prometheus.io/port": str(METRICS_PORT),
    }
    spec = {
        "replicas": 1,
        "serviceName": _SERVICE,
        # The default would wait for a broken pod to be ready before it applies the change that mends it.
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": SELECTOR},
        "template": {
            "metadata": {"labels": LABELS | SELECTOR, "annotations": annotations},
            "spec": _pod(settings, supervisor),
        },
    }
    return declare("apps/v1", "StatefulSet", NAME, settings.namespace, spec=spec)


def _pod(settings: Kubernetes, supervisor: Supervisor) -> Object:
    common = {
        "image": supervisor.image,
        "imagePullPolicy": own_pull_policy(settings),
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "resources": {
            "requests": {"cpu": "250m", "memory": supervisor.memory},
            "limits": {"memory": supervisor.memory},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in _MOUNTS.items()],
    }
    main = {
        "env": [{"name": "STOCKADE_METRICS", "value": f"0.0.0.0:{METRICS_PORT}"}],
        "envFrom": [{"secretRef": {"name": ENV_SECRET, "optional": True}}],
        "ports": [{"name": "api", "containerPort": API_PORT}, {"name": "metrics", "containerPort": METRICS_PORT}],
        "startupProbe": _probe("/healthz", period=2, failures=150),
        "livenessProbe": _probe("/healthz", period=10, failures=6),
        "readinessProbe": _probe("/readyz", period=5, failures=3),
    }
    return {
        "serviceAccountName": SERVICE_ACCOUNT,
        "automountServiceAccountToken": True,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 60,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _UID,
            "runAsGroup": _UID,
            "fsGroup": _UID,
            # Otherwise every start would open the home's files to the group.
            "fsGroupChangePolicy": "OnRootMismatch",
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        **present(
            nodeSelector=dict(settings.node_selector),
            tolerations=[each.model_dump(exclude_none=True) for each in settings.tolerations],
            imagePullSecrets=[{"name": name} for name in settings.pull_secrets],
        ),
        "initContainers": [{"name": "home", "command": ["sh", "-c", _MAKE_HOME], **common}],
        "containers": [{"name": "supervisor", **common, **main}],
        "volumes": [
            {"name": "home", "persistentVolumeClaim": {"claimName": _HOME}},
            {"name": "config", "configMap": {"name": _CONFIG}},
            {"name": "templates", "configMap": {"name": _TEMPLATES}},
            {"name": "tls", "secret": {"secretName": TLS_SECRET, "defaultMode": 0o440}},
            {"name": "shm", "emptyDir": {"medium": "Memory"}},
            {"name": "tmp", "emptyDir": {}},
        ],
    }


def _probe(path: str, *, period: int, failures: int) -> Object:
    request = {"path": path, "port": "metrics"}
    return {"httpGet": request, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": failures}
