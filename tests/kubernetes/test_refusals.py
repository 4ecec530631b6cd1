"""What cannot be had gets one line with the remedy, and leaves nothing behind."""

import json
import re

import pytest

from stockade.config import load_config
from stockade.errors import Refused, StockadeError
from stockade.plan import Container
from stockade_supervisor.backends.kubernetes.pods import starting
from stockade_supervisor.backends.kubernetes.pods.rendering import Renderer, Shape
from tests.support import cluster
from tests.support.boxes import on_demand
from tests.support.pods import on_node, own_namespace, pod_of, site_with, watched
from tests.support.site import eventually, unique


def refusal(site, spec=None, namespace=cluster.NAMESPACE):
    with pytest.raises(StockadeError) as raised:
        site.create(**spec or {})
    eventually(lambda: not cluster.objects(site.home.id, namespace=namespace), 60)
    assert "\n" not in str(raised.value)
    return f"{raised.type.__name__}: {raised.value}"


@pytest.mark.parametrize(
    ("spec", "key"),
    [
        ({"mounts": ["/usr/share:/opt/share"]}, "mounts"),
        ({"ports": ["0:8000"]}, "ports"),
        ({"profile": "root"}, "profile"),
        ({"tmp": {"exec": False}}, "tmp.exec"),
        ({"limits": {"pids": 64}}, "pids"),
        ({"limits": {"disk": "16m"}}, "limits.disk"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_sandbox_cannot_have_is_refused_by_name(shared, spec, key):
    assert refusal(shared, spec).startswith(f"Refused: {key}: ")


def test_the_other_lacks_are_refused_by_name(site, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM stockade/agent")
    name = on_demand(site).name
    for key, words in {
        "workspace": ("run", "-w", tmp_path, "--", "true"),
        "runtime": ("run", "--runtime", "runsc", "--", "true"),
        "build": ("up", unique(), "--build", tmp_path),
        "snapshot": ("snapshot", name),
        "pause": ("pause", name),
        "volumes": ("backup", tmp_path / "backup.tar", "--volumes"),
    }.items():
        done = site.cli(*words)
        assert done.returncode and f"{key}: The Kubernetes backend has no " in done.stderr, done.stderr
    assert "no snapshots or forks" in site.cli("fork", name).stderr


def test_a_higher_pid_limit_than_the_nodes_is_said(shared):
    result = shared.run("true", pids=1000)
    assert (result.exit_code, "The PID limit is 256, not 1000" in result.warning) == (0, True)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (on_node("nowhere"), "NoCapacity: .*cannot be scheduled .*affinity/selector.*node_selector"),
        ({"storage_class": "absent"}, 'Unavailable: .*"absent" not found.*storage_class'),
        ({"runtime_class": "absent"}, "Refused: .*RuntimeClass.*runtime_class"),
    ],
    ids=["scheduling", "storage", "runtime"],
)
def test_a_pod_that_cannot_start(tmp_path, settings, words):
    with site_with(tmp_path, schedule_timeout=3, **settings) as site:
        assert re.search(words, refusal(site))


def test_an_image_that_cannot_be_pulled(site):
    image = f"{cluster.REGISTRY}/absent:1"
    assert re.match(r"NotFound: .*it has no such image.*pull_secrets", refusal(site, {"image": image}))
    assert re.match(
        r"NotFound: .*cannot pull .*absent:1.*pull_secrets", refusal(site, {"image": image, "entrypoint": []})
    )
    assert "cannot pull" in site.run("true", image=image).reason


def test_own_images_that_were_never_pushed(tmp_path):
    registry = f"{cluster.REGISTRY}/empty"
    with own_namespace(tmp_path, registry=registry) as settings, site_with(tmp_path / "home", **settings) as site:
        said = refusal(site, namespace=settings["namespace"])
    assert re.match(r"NotFound: .*cannot pull .*/empty/pod-gate.*kubernetes push", said)


def findings(site):
    return {each["name"]: each for each in json.loads(site.cli("doctor", "--no-run", "--json").stdout)["checks"]}


def test_a_full_quota(tmp_path):
    with own_namespace(tmp_path, "ResourceQuota") as settings, site_with(tmp_path / "home", **settings) as site:
        cluster.kubectl("create", "quota", "none", "--hard=pods=0", namespace=settings["namespace"])
        said = refusal(site, namespace=settings["namespace"])
    assert re.match(r"NoCapacity: .*exceeded quota: none.*raise the ResourceQuota", said)


def test_missing_rights(tmp_path):
    with own_namespace(tmp_path, "RoleBinding") as settings, site_with(tmp_path / "home", **settings) as site:
        assert re.match(r"Refused: RBAC does not let .* list pods .*manifests", refusal(site))
        result = site.run("true")
        assert (result.outcome, "RBAC" in result.reason, site.events("run.fallback")) == ("error", True, [])
        assert "create pods/exec" in findings(site)["rights"]["detail"]


def test_a_missing_right_to_exec(tmp_path):
    with own_namespace(tmp_path) as settings, site_with(tmp_path / "home", **settings) as site:
        role = cluster.kubectl_json("get", "role", "stockade", namespace=settings["namespace"])
        role["rules"] = [rule for rule in role["rules"] if "pods/exec" not in rule["resources"]]
        cluster.apply(role, namespace=settings["namespace"])
        assert re.match(r"Refused: RBAC does not let .* pods/exec", refusal(site, namespace=settings["namespace"]))


def test_a_namespace_that_refuses_the_fence(tmp_path):
    with own_namespace(tmp_path) as settings, site_with(tmp_path / "home", **settings) as site:
        name = settings["namespace"]
        cluster.kubectl("label", "namespace", name, "--overwrite", "pod-security.kubernetes.io/enforce=baseline")
        assert re.match(r"Refused: .*refuses the fence.*manifests", refusal(site, namespace=name))
        assert findings(site)["fence"]["status"] == "fail"


def test_doctor_finds_a_sound_cluster_sound_and_a_missing_policy(site, tmp_path):
    report = json.loads(site.cli("doctor", "--json").stdout)
    states = {each["name"]: each["status"] for each in report["checks"]}
    assert [states[name] for name in ("cluster", "rights", "fence", "admission", "storage", "images", "run")] == [
        "ok"
    ] * 7
    left_out = ("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")
    with own_namespace(tmp_path, *left_out) as settings, site_with(tmp_path / "home", **settings) as other:
        assert findings(other)["admission"]["status"] == "warn"


def test_the_settings_reach_the_pod(tmp_path):
    runtime = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "plain"}, "handler": "runc"}
    cluster.apply(runtime)
    toleration = {"key": "agents", "operator": "Exists", "effect": "NoSchedule"}
    settings = {"runtime_class": "plain", "tolerations": [toleration], "pull_secrets": ["login"], **on_node("n2")}
    with site_with(tmp_path, **settings) as site:
        spec = pod_of(on_demand(site))["spec"]
    assert (spec["nodeName"], spec["runtimeClassName"], spec["imagePullSecrets"]) == (
        "n2",
        "plain",
        [{"name": "login"}],
    )
    assert toleration in spec["tolerations"]


def test_a_home_with_sandboxes_keeps_to_its_backend_and_namespace(site, tmp_path):
    on_demand(site)
    site.stop()
    site.home.config.write_text("{}")
    assert "has sandboxes on kubernetes, and config.yaml selects docker" in site.cli("ls").stderr
    with own_namespace(tmp_path) as settings:
        site.configure(**cluster.home_config(**settings))
        assert "has none of them" in site.cli("ls").stderr
    site.configure()
    assert [row["state"] for row in site.call("GET", "sandboxes")] == ["running"]


async def test_a_fence_that_fails_starts_nothing(site):
    config = load_config(site.home)
    agent = Container("", cluster.IMAGES["agent"], "1000", 1 << 28, 1, 256, {"stockade.home": site.home.id})
    asked = Renderer(config, config.kubernetes, [cluster.IMAGES["pod-gate"]]).pod(Shape(unique(), agent))
    asked["spec"]["initContainers"][0]["securityContext"]["capabilities"]["add"] = []
    async with watched(site) as seen:
        made = await starting.create(seen, asked)
        with pytest.raises(Refused, match=r"refuses the fence .*not permitted.*nftables"):
            await starting.until_running(seen, made)
        assert "waiting" in seen.pod(made.name).state("agent")
