"""What a real API server makes of `stockade kubernetes manifests`, in a namespace of these tests' own."""

import json
import os
import subprocess

import pytest
import yaml

from stockade.plan.cluster import FENCE_COMMAND, POD_DIR
from tests.support.cluster import kubectl, kubectl_json, need_cluster
from tests.support.site import STOCKADE, eventually, unique

REGISTRY = "registry.test/team"
CONFIG = {
    "kubernetes": {
        "pull_secrets": ["login"],
        # No node has this label, so the supervisor's pod is admitted and never pulls its image.
        "node_selector": {"pool": "nowhere"},
        "tolerations": [{"key": "agents", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}],
        "storage_class": "standard",
    },
    # The quota of pods comes to 1000, which the API server spells 1k.
    "ceilings": {"sandboxes": 447},
}
REMOVED = object()


class Installation:
    def __init__(self, home, *flags):
        self.namespace = unique("manifests")
        self.account = f"--as=system:serviceaccount:{self.namespace}:stockade"
        (home / "config.yaml").write_text(yaml.safe_dump(CONFIG))
        argv = [STOCKADE, "kubernetes", "manifests", "--namespace", self.namespace, *flags]
        self.text = subprocess.check_output(argv, text=True, env=os.environ | {"STOCKADE_HOME": str(home)})

    def __enter__(self):
        need_cluster()
        self.apply()
        # A policy takes a moment to hold, and the account `default` to appear.
        eventually(lambda: "Remove hostNetwork" in self.objection(changed(canary(), {"spec.hostPID": True})))
        return self

    def __exit__(self, *_):
        kubectl("delete", "--wait=false", "--ignore-not-found", "-f-", namespace=self.namespace, stdin=self.text)

    def apply(self):
        return kubectl("apply", "-f-", namespace=self.namespace, stdin=self.text)

    def objection(self, pod, *flags):
        return objection(self.namespace, "create", "-f-", *flags, stdin=json.dumps(pod))


def objection(namespace, *args, stdin=""):
    """What the API server has against a change. It is empty if there is nothing."""
    argv = ["kubectl", f"--namespace={namespace}", "--dry-run=server", *args]
    return subprocess.run(argv, input=stdin, capture_output=True, text=True).stderr


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    flags = ("--registry", REGISTRY, "--supervisor", "--load-balancer", "192.0.2.0/24")
    with Installation(tmp_path_factory.mktemp("home"), *flags) as made:
        yield made


def container(name, user, image="image.test/any:1", **more):
    context = {"runAsUser": user, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    return {"name": name, "image": image, "securityContext": context | {"readOnlyRootFilesystem": True}, **more}


def canary():
    context = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}, "fsGroup": 1000}
    spec = {
        "automountServiceAccountToken": False,
        "restartPolicy": "Never",
        "securityContext": context,
        "containers": [container("gate", 65532)],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "trial"}, "spec": spec}


def sandbox(image=f"{REGISTRY}/pod-gate:0123456789ab"):
    mounts = [{"name": "pod", "mountPath": POD_DIR}]
    fence = container("fence", 0, image, command=FENCE_COMMAND, args=["{}"], volumeMounts=mounts)
    fence["securityContext"] |= {"runAsNonRoot": False, "capabilities": {"drop": ["ALL"], "add": ["NET_ADMIN"]}}
    agent = container("agent", 1000, restartPolicy="Always", env=[{"name": "A", "value": "b"}])
    volumes = [{"name": "pod", "emptyDir": {}}, {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    first = [fence, container("prepare", 1000), agent]
    return changed(canary(), {"spec.initContainers": first, "spec.volumes": volumes})


def changed(pod, changes):
    """Each key is a path with dots. It may begin with a container's name."""
    pod = json.loads(json.dumps(pod))
    named = {each["name"]: each for each in pod["spec"]["containers"] + pod["spec"].get("initContainers", [])}
    for path, value in changes.items():
        *parents, key = (int(part) if part.isdigit() else part for part in path.split("."))
        place = pod | named
        for parent in parents:
            place = place[parent]
        if value is REMOVED:
            del place[key]
        else:
            place[key] = value
    return pod


def cases(*rows):
    return pytest.mark.parametrize(("changes", "remedy"), rows, ids=[next(iter(row[0])) for row in rows])


def test_a_second_apply_changes_nothing(installed):
    assert {line.split()[-1] for line in installed.apply().splitlines()} == {"unchanged"}


def test_the_policy_passes_the_type_check(installed):
    def status():
        return kubectl_json("get", "validatingadmissionpolicy", f"stockade-pods.{installed.namespace}")["status"]

    assert eventually(status)["typeChecking"] == {}


@pytest.mark.parametrize("pod", [sandbox(), canary(), sandbox(f"{REGISTRY}/pod-gate:1@sha256:{'0' * 64}")])
def test_stockades_pods_are_admitted(installed, pod):
    assert installed.objection(pod, installed.account) == ""


def test_what_restricted_allows_is_admitted(installed):
    allowed = {
        "spec.automountServiceAccountToken": True,
        "spec.securityContext": {"sysctls": [{"name": "net.ipv4.ping_group_range", "value": "0 0"}]},
        "gate.securityContext.runAsNonRoot": True,
        "gate.securityContext.seccompProfile": {"type": "Localhost", "localhostProfile": "own.json"},
        "gate.securityContext.seLinuxOptions": {"type": "container_t", "level": "s0:c1"},
        "gate.securityContext.capabilities.add": ["NET_BIND_SERVICE"],
        "gate.ports": [{"containerPort": 80}],
        "gate.livenessProbe": {"tcpSocket": {"port": 80}},
        "gate.envFrom": [{"secretRef": {"name": "own"}}],
    }
    assert installed.objection(changed(canary(), allowed)) == ""


@cases(
    ({"spec.hostNetwork": True}, "Remove hostNetwork"),
    ({"spec.hostPID": True}, "Remove hostNetwork"),
    ({"spec.hostIPC": True}, "Remove hostNetwork"),
    ({"spec.volumes.1": {"name": "data", "hostPath": {"path": "/srv"}}}, "kinds of volume"),
    ({"spec.volumes.1": {"name": "data", "nfs": {"server": "nfs.test", "path": "/"}}}, "kinds of volume"),
    ({"gate.ports": [{"containerPort": 80, "hostPort": 80}]}, "hostPort"),
    ({"gate.livenessProbe": {"httpGet": {"host": "other.test", "port": 80}}}, "Remove `host`"),
    ({"agent.startupProbe": {"tcpSocket": {"host": "other.test", "port": 80}}}, "Remove `host`"),
    ({"agent.lifecycle": {"preStop": {"httpGet": {"host": "other.test", "port": 80}}}}, "Remove `host`"),
    ({"agent.securityContext": {"privileged": True}}, "privileged"),
    ({"agent.securityContext": REMOVED}, "allowPrivilegeEscalation"),
    ({"prepare.securityContext.allowPrivilegeEscalation": True}, "allowPrivilegeEscalation"),
    ({"gate.securityContext.capabilities": REMOVED}, "capabilities.drop"),
    ({"agent.securityContext.capabilities.add": ["NET_ADMIN"]}, "Add no capability"),
    ({"agent.securityContext.runAsNonRoot": False}, "runAsNonRoot"),
    ({"spec.securityContext.runAsNonRoot": REMOVED}, "runAsNonRoot"),
    ({"agent.securityContext.runAsUser": 0}, "runAsUser"),
    ({"spec.securityContext.runAsUser": 0}, "runAsUser"),
    ({"spec.securityContext.seccompProfile": REMOVED}, "seccompProfile"),
    ({"agent.securityContext.seccompProfile": {"type": "Unconfined"}}, "seccompProfile"),
    ({"spec.securityContext.appArmorProfile": {"type": "Unconfined"}}, "appArmorProfile"),
    ({"metadata.annotations": {"container.apparmor.security.beta.kubernetes.io/gate": "unconfined"}}, "rmor"),
    ({"agent.securityContext.seLinuxOptions": {"type": "spc_t"}}, "seLinuxOptions"),
    ({"spec.securityContext.seLinuxOptions": {"user": "system_u"}}, "seLinuxOptions"),
    ({"agent.securityContext.procMount": "Unmasked", "spec.hostUsers": False}, "procMount"),
    ({"spec.securityContext.sysctls": [{"name": "net.ipv4.ip_forward", "value": "1"}]}, "Set no sysctl"),
)
def test_what_restricted_forbids_is_denied(installed, changes, remedy):
    assert remedy in installed.objection(changed(sandbox(), changes)).partition("denied request")[2]


@cases(
    ({"fence.name": "other"}, "Add no capability"),
    ({"spec.initContainers": sandbox()["spec"]["initContainers"][1::-1]}, "first init container"),
    ({"spec.containers": sandbox()["spec"]["initContainers"][:1], "spec.initContainers": []}, "first init container"),
    ({"fence.image": f"{REGISTRY}/agent:1"}, "must have the image"),
    ({"fence.image": f"{REGISTRY}/pod-gate-2:1"}, "must have the image"),
    ({"fence.image": f"{REGISTRY}/pod-gate/other:1"}, "must have the image"),
    ({"fence.image": f"{REGISTRY.replace('.', '-')}/pod-gate:1"}, "must have the image"),
    ({"fence.command": ["sh", "-c"]}, "must have the command"),
    ({"fence.command": REMOVED}, "must have the command"),
    ({"fence.args": ["{}", "more"]}, "one argument"),
    ({"fence.env": [{"name": "PYTHONPATH", "value": POD_DIR}]}, "must have none of"),
    ({"fence.envFrom": [{"configMapRef": {"name": "other"}}]}, "must have none of"),
    ({"fence.workingDir": POD_DIR}, "must have none of"),
    ({"fence.restartPolicy": "Always"}, "must have none of"),
    ({"fence.lifecycle": {"postStart": {"exec": {"command": ["sh"]}}}, "fence.restartPolicy": "Always"}, "none of"),
    ({"fence.volumeMounts.0.mountPath": "/opt/stockade"}, "must mount only"),
    ({"fence.volumeMounts.0.name": "data"}, "must mount only"),
    ({"fence.volumeMounts.0.subPath": "inner"}, "must mount only"),
    ({"spec.automountServiceAccountToken": True}, "must mount only"),
    ({"fence.terminationMessagePath": "/usr/sbin/nft"}, "terminationMessagePath"),
    ({"fence.securityContext.readOnlyRootFilesystem": False}, "readOnlyRootFilesystem"),
    ({"fence.securityContext.capabilities.add": ["NET_ADMIN", "NET_RAW"]}, "but NET_ADMIN"),
    ({"fence.securityContext.capabilities.drop": []}, "capabilities.drop"),
    ({"fence.securityContext.seccompProfile": {"type": "Unconfined"}}, "seccompProfile"),
    ({"fence.securityContext.allowPrivilegeEscalation": True}, "allowPrivilegeEscalation"),
)
def test_a_fence_that_differs_is_denied(installed, changes, remedy):
    assert remedy in installed.objection(changed(sandbox(), changes)).partition("denied request")[2]


@cases(
    ({"spec.automountServiceAccountToken": REMOVED}, "automountServiceAccountToken"),
    ({"spec.volumes": [{"name": "a", "secret": {"secretName": "stockade-tls"}}]}, "Use only emptyDir"),
    ({"spec.volumes": [{"name": "a", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}}]}, "Use only"),
    ({"gate.envFrom": [{"secretRef": {"name": "stockade-env"}}]}, "Remove envFrom"),
    ({"gate.env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}}]}, "secretKeyRef"),
)
def test_the_account_gets_no_secret_through_a_pod(installed, changes, remedy):
    pod = changed(canary(), changes)
    assert installed.objection(pod) == ""
    assert remedy in installed.objection(pod, installed.account)


def test_a_pod_cannot_be_changed_into_one_that_is_denied(installed):
    pod = changed(sandbox(), {"metadata.name": "waiting", "spec.schedulingGates": [{"name": "stockade.test/never"}]})
    kubectl("create", "-f-", namespace=installed.namespace, stdin=json.dumps(pod))
    assert objection(installed.namespace, "annotate", "pod/waiting", "a=b") == ""
    assert "must have the image" in objection(installed.namespace, "set", "image", "pod/waiting", "fence=other.test/a")
    debugger = json.dumps({"spec": {"ephemeralContainers": [container("debugger", 0)]}})
    patch = ("patch", "pod/waiting", "--subresource=ephemeralcontainers", "--patch", debugger)
    assert "runAsUser" in objection(installed.namespace, *patch)


def test_other_namespaces_are_left_alone(installed):
    assert objection("default", "create", "-f-", stdin=json.dumps(changed(canary(), {"spec.hostPID": True}))) == ""


def test_without_a_registry_the_fence_is_never_pulled(tmp_path):
    with Installation(tmp_path) as local:
        pod = sandbox("stockade/pod-gate:0123456789ab")
        assert "imagePullPolicy Never" in local.objection(pod)
        assert local.objection(changed(pod, {"fence.imagePullPolicy": "Never"}), local.account) == ""


def test_the_supervisors_pod_is_admitted_and_restricted(installed):
    name = "pod/stockade-supervisor-0"
    eventually(lambda: kubectl("get", name, "--ignore-not-found", namespace=installed.namespace))
    spec = kubectl_json("get", name, namespace=installed.namespace)["spec"]
    strict = unique("restricted")
    kubectl("create", "namespace", strict)
    try:
        kubectl("label", "namespace", strict, "pod-security.kubernetes.io/enforce=restricted")
        kubectl("create", "serviceaccount", "stockade", namespace=strict)
        pod = json.dumps(canary() | {"spec": spec})
        assert objection(strict, "create", "-f-", stdin=pod) == ""
    finally:
        kubectl("delete", "namespace", strict, "--wait=false")


def granted(namespace, account):
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectRulesReview"}
    asked = json.dumps(review | {"spec": {"namespace": namespace}})
    rules = kubectl_json("create", "-f-", "--validate=false", account, stdin=asked)["status"]["resourceRules"]
    return {
        " ".join((verb, resource, *rule.get("resourceNames", ())))
        for rule in rules
        for resource in rule["resources"]
        for verb in rule["verbs"]
    }


def test_the_account_has_these_rights_and_no_more(installed):
    anyones = granted(installed.namespace, f"--as=system:serviceaccount:{installed.namespace}:default")
    verbs = ("get", "list", "watch", "create", "delete")
    assert granted(installed.namespace, installed.account) - anyones == {
        *(f"{verb} {resource}" for verb in verbs for resource in ("pods", "persistentvolumeclaims")),
        *("get pods/exec", "create pods/exec", "get pods/log", "patch pods/resize", "list events", "get secrets login"),
    }
    assert granted("default", installed.account) == anyones
