"""What the other tests assume of the cluster. If a pod could reach nothing, a test of the fence would prove nothing."""

import json
import os
import urllib.request

import pytest

from tests.support import cluster
from tests.support.site import eventually


@pytest.fixture(autouse=True)
def _needs_cluster():
    cluster.need_cluster()


def fetch(pod, url, *options):
    return pod.run("curl", "--silent", "--show-error", "--fail", "--max-time", "10", *options, url)


def container(*command, **more):
    return {"name": "main", "image": cluster.IMAGES["agent"], "command": command, **more}


def test_both_nodes_are_ready():
    conditions = {
        node["metadata"]["name"]: {each["type"]: each["status"] for each in node["status"]["conditions"]}
        for node in cluster.kubectl_json("get", "nodes")["items"]
    }
    assert {name: each["Ready"] for name, each in conditions.items()} == {"n1": "True", "n2": "True"}


@pytest.mark.parametrize("node", cluster.NODES)
def test_a_pod_reaches_the_origin_the_registry_and_the_api_server(node):
    account = "/var/run/secrets/kubernetes.io/serviceaccount"
    with cluster.control_pod(node) as pod:
        seen = json.loads(fetch(pod, f"http://any.test:{cluster.ORIGIN_PORT}", "--header", "Authorization: mine"))
        assert (seen["client"], seen["authorization"]) == (pod.address, "mine")
        assert fetch(pod, f"http://{cluster.REGISTRY_FOR_PODS}/v2/") == "{}"
        login = ["--cacert", f"{account}/ca.crt", "--oauth2-bearer", pod.run("cat", f"{account}/token")]
        assert json.loads(fetch(pod, f"https://{cluster.API_SERVICE}/api", *login))["versions"] == ["v1"]


@pytest.mark.parametrize("node", cluster.NODES)
def test_a_service_is_reached_from_the_test_and_from_a_pod(node):
    server = container("python3", "-m", "http.server", "8000", "--directory", "/etc")
    with cluster.control_pod(node, containers=[server]) as pod, cluster.control_pod("n1") as client:
        cluster.kubectl("label", "pod", pod.name, f"serves={pod.name}", namespace="default")
        service = cluster.kubectl_json("expose", "pod", pod.name, "--port=8000", namespace="default")
        url = f"http://{service['spec']['clusterIP']}:8000/hostname"

        def answer():
            try:
                with urllib.request.urlopen(url, timeout=2) as reply:
                    return reply.read().decode().strip()
            except OSError:
                return None

        try:
            assert eventually(answer, 30) == pod.name
            assert fetch(client, url) == pod.name
        finally:
            cluster.kubectl("delete", "service", pod.name, namespace="default")


@pytest.mark.parametrize(("storage_class", "kept_mib"), [(None, 8), ("sized", 4)])
def test_a_volume_is_writable_by_its_group_and_goes_with_its_pod(storage_class, kept_mib):
    claim = {
        "storageClassName": storage_class,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "4Mi"}},
    }
    spec = {
        "securityContext": {"runAsUser": 1234, "fsGroup": 1234},
        "volumes": [{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}],
        "containers": [container("sleep", "infinity", volumeMounts=[{"name": "data", "mountPath": "/data"}])],
    }
    with cluster.control_pod("n2", **spec) as pod:
        assert int(pod.run("sh", "-c", "head -c 8M /dev/zero >/data/file; stat -c %s /data/file")) == kept_mib * 2**20
        volume = cluster.kubectl_json("get", "pvc", f"{pod.name}-data", namespace="default")["spec"]["volumeName"]
        folder = cluster.kubectl_json("get", "pv", volume)["spec"]["local"]["path"]
    eventually(lambda: not cluster.kubectl("get", "pv", volume, "--ignore-not-found"), 60)
    assert not os.path.exists(folder)
