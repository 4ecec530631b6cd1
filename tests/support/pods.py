"""A sandbox's pod, as its cluster's administrator sees it."""

import asyncio
import contextlib
import json

import yaml

from stockade.config import load_config
from stockade_supervisor.backends.kubernetes.cluster import Cluster
from stockade_supervisor.tasks import cancel
from tests.support import cluster
from tests.support.site import Site, eventually, unique

TO_ORIGIN = {"egress": {"private": [{"host": "origin.test", "port": cluster.ORIGIN_PORT, "cidr": "10.0.0.0/8"}]}}
ORIGIN_URL = f"http://origin.test:{cluster.ORIGIN_PORT}/"


def pod_of(box):
    """None while it has none."""
    return json.loads(cluster.kubectl("get", "pod", box.container, "--ignore-not-found", "--output=json") or "null")


def uid_of(box):
    return (pod := pod_of(box)) and pod["metadata"]["uid"]


def node_of(box):
    return pod_of(box)["spec"]["nodeName"]


def site_with(folder, config=(), **settings):
    """A home with these keys in its `kubernetes` section."""
    return Site(folder, cluster.home_config(**settings) | {"pool": {"size": 0}} | dict(config))


def on_node(node):
    return {"node_selector": {"kubernetes.io/hostname": node}}


@contextlib.contextmanager
def own_namespace(folder, *kinds_left_out, **settings):
    """Yields the settings of a new namespace with the shipped manifests, and a login as its service account."""
    name = unique("ns")
    with site_with(folder / "manifests", namespace=name, **settings) as site:
        objects = yaml.safe_load_all(site.cli("kubernetes", "manifests", check=True).stdout)
    objects = [each for each in objects if each and each["kind"] not in kinds_left_out]
    cluster.apply(*objects, namespace=name)
    try:
        eventually(lambda: cluster.kubectl("get", "serviceaccount", "default", namespace=name, check=False))
        (folder / "token").write_text(cluster.kubectl("create", "token", "stockade", namespace=name))
        with open(cluster.home_config()["kubernetes"]["kubeconfig"]) as file:
            kubeconfig = yaml.safe_load(file)
        kubeconfig["users"][0]["user"] = {"tokenFile": "token"}
        (folder / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
        yield {"namespace": name, "kubeconfig": str(folder / "kubeconfig"), **settings}
    finally:
        text = "\n".join(map(json.dumps, objects))
        cluster.kubectl("delete", "--filename=-", "--wait=false", "--ignore-not-found", namespace=name, stdin=text)


@contextlib.asynccontextmanager
async def watched(site):
    """The home's view of the cluster, in the test's own process."""
    made = Cluster(site.home, load_config(site.home).kubernetes)
    following = asyncio.create_task(made.follow())
    try:
        await made.require_current()
        yield made
    finally:
        await cancel(following)
        await made.api.aclose()
