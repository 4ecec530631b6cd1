"""The cluster of `scripts/with-cluster`, for tests that run under it. That script's header describes the cluster."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import yaml

from tests.support.needs import need

NODES = ("n1", "n2")
NAMESPACE = "stockade"

# All are empty outside with-cluster, so that test files can still be collected.
API_ADDRESS = os.environ.get("CLUSTER_API_ADDRESS", "")
"""The control plane's. A test's own servers can listen there, and pods reach them."""
FOLDER = os.environ.get("CLUSTER_FOLDER", "")
API_PORT = int(os.environ.get("CLUSTER_API_PORT", "0"))
API_SERVICE = os.environ.get("CLUSTER_API_SERVICE", "")
NODE_ADDRESSES = {node: os.environ.get(f"CLUSTER_{node.upper()}", "") for node in NODES}
ORIGIN = os.environ.get("CLUSTER_ORIGIN", "")
REGISTRY = os.environ.get("CLUSTER_REGISTRY", "")
REGISTRY_FOR_PODS = os.environ.get("CLUSTER_REGISTRY_FOR_PODS", "")
IMAGES = {each.rpartition("/")[2].partition(":")[0]: each for each in os.environ.get("CLUSTER_IMAGES", "").split()}
"""The references of Stockade's images, by names such as `agent`."""

ORIGIN_PORT = 8080
KUBELET_PORT = 10250

# As the run began: a fixture may later change KUBECONFIG or PATH.
_ENVIRONMENT = dict(os.environ)
_PATIENCE = 240


def need_cluster():
    need(API_ADDRESS, "a cluster: run this under scripts/with-cluster")


def home_config(**settings):
    """What a home needs in order to use the cluster, with these settings. Nothing outside with-cluster."""
    if not API_ADDRESS:
        return {}
    home = Path(_ENVIRONMENT["STOCKADE_HOME"])
    config = yaml.safe_load((home / "config.yaml").read_text())
    config["kubernetes"] |= {"kubeconfig": str(home / "kubeconfig"), **settings}
    return config


def objects(home_id, kinds="pods,pvc", **options):
    return kubectl_json("get", kinds, f"--selector=stockade.home={home_id}", **options)["items"]


def remove_objects(home_id):
    kubectl("delete", "pods,pvc", f"--selector=stockade.home={home_id}", "--wait=false")


def kubectl(*args, namespace=NAMESPACE, stdin=None, check=True):
    """What kubectl prints, as the administrator."""
    return _run("kubectl", f"--namespace={namespace}", *args, stdin=stdin, check=check)


def kubectl_json(*args, **options):
    return json.loads(kubectl("--output=json", *args, **options))


def apply(*objects, namespace=NAMESPACE):
    kubectl("apply", "--filename=-", namespace=namespace, stdin="\n".join(map(json.dumps, objects)))


def resize(pod, **limits):
    """Of the agent's container."""
    patch = {"spec": {"initContainers": [{"name": "agent", "resources": {"limits": limits}}]}}
    kubectl("patch", "pod", pod, "--subresource=resize", f"--patch={json.dumps(patch)}")


def in_node(node, *argv, check=True):
    """What a program prints in the node's namespaces. This needs neither the API server nor the kubelet."""
    return _run("cluster", "in-node", node, *argv, check=check)


def import_image(image, node="all"):
    """Copies an image from the host's Docker, for pods that do not pull it."""
    _run("cluster", "import", node, image)


@contextlib.contextmanager
def reachable(image):
    """The name by which a sandbox can have an image of the host's Docker. Outside with-cluster that is its own."""
    if not API_ADDRESS:
        yield image
        return
    pushed = f"{REGISTRY}/{image}"
    _run("docker", "tag", image, pushed)
    try:
        _run("docker", "push", pushed)
    finally:
        _run("docker", "rmi", pushed)
    yield pushed


def api_stopped():
    return _fault(["stop", "api"], ["start", "api"])


def kubelet_stopped(node):
    """The node's containers run on."""
    return _fault(["stop", "kubelet", node], ["start", "kubelet", node])


def node_cut(node):
    """The node and its pods still reach the origin, but not the control plane's address, where the test runs."""
    return _fault(["cut", node], ["join", node])


@contextlib.contextmanager
def control_pod(node, **spec):
    """Yields a running pod that no fence holds back, in the namespace `default`. Keywords are added to its spec."""
    name = f"control-{os.urandom(4).hex()}"
    container = {"name": "main", "image": IMAGES["agent"], "command": ["sleep", "infinity"]}
    defaults = {
        "containers": [container],
        "nodeSelector": {"kubernetes.io/hostname": node},
        "terminationGracePeriodSeconds": 0,
    }
    apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": defaults | spec}, namespace="default")
    try:
        kubectl("wait", "--for=condition=Ready", "--timeout=120s", f"pod/{name}", namespace="default")
        yield ControlPod(name, kubectl_json("get", "pod", name, namespace="default")["status"]["podIP"])
    finally:
        kubectl("delete", "pod", name, "--ignore-not-found", namespace="default")


class ControlPod:
    def __init__(self, name, address):
        self.name = name
        self.address = address

    def run(self, *argv, check=True):
        return kubectl("exec", self.name, "--", *argv, namespace="default", check=check)


@contextlib.contextmanager
def _fault(cause, mend):
    """The mending returns when the nodes are ready again, unless another fault still lasts."""
    try:
        _run("cluster", *cause)
        yield
    finally:
        _run("cluster", *mend)


def _run(*argv, stdin=None, check=True):
    argv = [str(each) for each in argv]
    done = subprocess.run(argv, input=stdin or "", capture_output=True, text=True, env=_ENVIRONMENT, timeout=_PATIENCE)
    assert not check or done.returncode == 0, f"{' '.join(argv)} exited with {done.returncode}: {done.stderr}"
    return done.stdout.strip()
