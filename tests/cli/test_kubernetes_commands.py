"""`stockade kubernetes`, as far as it needs no cluster."""

import hashlib
import json
import socket
import subprocess
import sys

import pytest
import yaml

from stockade.config import load_config
from stockade.host.home import Home
from stockade_supervisor.backends.docker.images.store import own_reference
from tests.support.origin import Reply
from tests.support.registry import AUTH, Registry
from tests.support.site import docker, image_tags

REGISTRY = "registry.test/team"


def manifests(site, *flags):
    """By kind and name."""
    text = site.cli("kubernetes", "manifests", *flags, check=True).stdout
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in yaml.safe_load_all(text)}


def template(objects):
    return objects["StatefulSet/stockade-supervisor"]["spec"]["template"]


def test_the_defaults_need_no_config_and_the_policy_comes_first(engineless):
    assert list(manifests(engineless)) == [
        "ValidatingAdmissionPolicy/stockade-pods.stockade",
        "ValidatingAdmissionPolicyBinding/stockade-pods.stockade",
        "Namespace/stockade",
        "ResourceQuota/stockade",
        "NetworkPolicy/stockade-no-ingress",
        "NetworkPolicy/stockade-no-egress",
        "ServiceAccount/stockade",
        "Role/stockade",
        "RoleBinding/stockade",
    ]
    assert engineless.supervisor() is None


def test_they_are_printed_without_the_kubernetes_extra(engineless):
    program = "import sys; sys.modules['lightkube'] = None; from stockade_cli.main import main; main()"
    argv = [sys.executable, "-c", program, "kubernetes", "manifests", "--supervisor"]
    assert "kind: StatefulSet" in subprocess.check_output(argv, text=True)


def test_flags_win_over_the_config(engineless):
    engineless.configure(kubernetes={"namespace": "old", "registry": "old.test/old", "storage_class": "fast"})
    objects = manifests(engineless, "--supervisor", "--namespace", "new", "--registry", REGISTRY)
    assert {each["metadata"].get("namespace") for each in objects.values()} == {None, "new"}
    assert "old.test" not in json.dumps(objects)
    assert objects["PersistentVolumeClaim/stockade-home"]["spec"]["storageClassName"] == "fast"


def test_no_secret_may_be_read_unless_it_is_for_pulls(engineless):
    assert "secrets" not in json.dumps(manifests(engineless)["Role/stockade"])


def test_the_quota_is_above_the_ceilings(engineless):
    engineless.configure(ceilings={"sandboxes": 700, "runs": 300}, pool={"total": 100})
    hard = manifests(engineless)["ResourceQuota/stockade"]["spec"]["hard"]
    assert int(hard["pods"]) > 1100 and int(hard["persistentvolumeclaims"]) > 700


@pytest.mark.parametrize(
    ("flags", "image", "policy"),
    [
        ((), "stockade/supervisor:", "Never"),
        (("--registry", REGISTRY), f"{REGISTRY}/supervisor:", "IfNotPresent"),
        (("--registry", REGISTRY, "--image", "own.test/a:1"), "own.test/a:1", "IfNotPresent"),
    ],
)
def test_the_supervisors_image(engineless, flags, image, policy):
    spec = template(manifests(engineless, "--supervisor", *flags))["spec"]
    for container in spec["initContainers"] + spec["containers"]:
        assert (container["image"][: len(image)], container["imagePullPolicy"]) == (image, policy)


def test_the_supervisor_gets_the_settings_that_are_not_about_this_host(engineless, tmp_path):
    engineless.configure(
        kubernetes={"kubeconfig": "./admin", "context": "mine", "volume_size": "2g", "node_selector": {"on": "no"}},
        socket_group="docker",
        approvers=["@ops"],
        fallbacks=["host"],
        listen={"address": "1234", "cert": "a", "key": "b", "registries": []},
        ceilings={"ttl": "2h", "memory": "2g", "cpus": 1.5},
    )
    files = manifests(engineless, "--supervisor")["ConfigMap/stockade-config"]["data"]
    (tmp_path / "config.yaml").write_text(files.pop("config.yaml"))
    here, there = load_config(engineless.home), load_config(Home(tmp_path))
    assert there.kubernetes == here.kubernetes.model_copy(update={"kubeconfig": None, "context": None})
    assert (there.ceilings, there.listen.registries, there.listen.address) == (here.ceilings, (), "0.0.0.0:9478")
    assert (there.socket_group, there.approvers, there.fallbacks, files) == (None, None, (), {})


def test_the_supervisor_gets_the_policy_and_the_templates_but_not_their_secrets(engineless):
    (folder := engineless.home.path / "templates").mkdir()
    (folder / "coder.yaml").write_text("ttl: 1h\n")
    (folder / ".env").write_text("KEY=not-for-a-configmap\n")
    engineless.home.policy.write_text("# Ours.\n")
    objects = manifests(engineless, "--supervisor")
    assert objects["ConfigMap/stockade-templates"]["data"] == {"coder.yaml": "ttl: 1h\n"}
    assert objects["ConfigMap/stockade-config"]["data"]["policy.yaml"] == "# Ours.\n"
    assert "not-for-a-configmap" not in json.dumps(objects)


def test_the_supervisor_restarts_only_for_what_it_reads_once(engineless):
    def checksum():
        return template(manifests(engineless, "--supervisor"))["metadata"]["annotations"]["checksum/config"]

    first = checksum()
    engineless.home.policy.write_text("# One.\n")
    with_policy = checksum()
    engineless.home.policy.write_text("# Another.\n")
    assert first != with_policy == checksum()
    engineless.configure(drift="report")
    assert checksum() != with_policy


def test_a_load_balancer_is_for_the_named_callers_and_has_no_metrics(engineless):
    assert "Service/stockade-external" not in manifests(engineless, "--supervisor")
    objects = manifests(engineless, "--supervisor", "--load-balancer", "192.0.2.0/24")
    service = objects["Service/stockade-external"]["spec"]
    assert (service["loadBalancerSourceRanges"], [each["port"] for each in service["ports"]]) == (
        ["192.0.2.0/24"],
        [9478],
    )
    assert objects["NetworkPolicy/stockade-supervisor"]["spec"]["ingress"][1] == {
        "from": [{"ipBlock": {"cidr": "192.0.2.0/24"}}],
        "ports": [{"port": 9478, "protocol": "TCP"}],
    }


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("manifests --namespace Big", "--namespace: Expected a namespace's name"),
        ("manifests --registry https://registry.test", "--registry: Expected a registry"),
        ("manifests --memory 2g", "Add --supervisor."),
        ("manifests --supervisor --memory much", "--memory: 'much' is not a size"),
        ("manifests --supervisor --home-size 10", "--home-size: Is too small"),
        ("manifests --supervisor --load-balancer office", "--load-balancer: Expected"),
        ("push", "Set kubernetes.registry"),
        ("push --build-only --registry registry.test", "not both"),
        ("push --registry registry.test", "No answer from Docker"),
    ],
)
def test_a_mistake_gets_one_line_and_no_output(engineless, words, said):
    done = engineless.cli("kubernetes", *words.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert said in done.stderr


class Receiver(Registry):
    """It keeps the names of what is pushed. An engine uploads each layer that it has never pushed anywhere."""

    def pushed(self):
        puts = (each.target for each in self.requests if each.method == "PUT" and "/manifests/" in each.target)
        return {target.removeprefix("/v2/").replace("/manifests/", ":") for target in puts}

    def _answer(self, request):
        if (reply := super()._answer(request)).status == 401 or request.method in ("GET", "HEAD"):
            return reply
        if request.method != "PUT":
            return Reply(b"", 202, [("Location", "/v2/uploads/1"), ("Range", f"0-{max(len(request.body) - 1, 0)}")])
        return Reply(b"", 201, [("Docker-Content-Digest", f"sha256:{hashlib.sha256(request.body).hexdigest()}")])


@pytest.fixture
def logins(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    return tmp_path / "config.json"


@pytest.mark.docker
@pytest.mark.host_engine
@pytest.mark.timeout(900)
class TestWithDocker:
    def test_a_push_uses_the_login_and_leaves_no_tag(self, site, logins):
        with Receiver() as registry:
            site.configure(kubernetes={"registry": f"{registry.host}/stockade"})
            refused = site.cli("kubernetes", "push")
            assert (refused.returncode, refused.stdout) == (1, "")
            assert f"no `docker login` for {registry.host} was found" in refused.stderr.splitlines()[-1]

            logins.write_text(json.dumps({"auths": {registry.host: {"auth": AUTH}}}))
            printed = site.cli("kubernetes", "push", check=True).stdout.split()
        local = [own_reference("agent"), own_reference("pod-gate")]
        assert printed == [f"{registry.host}/{each}" for each in local]
        assert registry.pushed() == {*local, "stockade/agent:latest"}
        assert registry.host not in " ".join(image_tags())
        assert site.supervisor() is None

    def test_a_registry_that_does_not_answer(self, site, logins):
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            done = site.cli("kubernetes", "push", "--registry", f"127.0.0.1:{closed.getsockname()[1]}/stockade")
        assert done.returncode == 1
        assert done.stderr.splitlines()[-1].startswith("stockade: Cannot push 127.0.0.1:")

    def test_the_images_have_what_pods_need(self, site):
        done = site.cli("kubernetes", "push", "--supervisor", "--build-only", "--json", check=True, timeout=850)
        built = json.loads(done.stdout)

        def run(image, program, *arguments):
            return docker("run", "--rm", "--network=none", "--read-only", f"--entrypoint={program}", image, *arguments)

        assert run(built["pod-gate"], "/usr/sbin/nft", "--version").startswith("nftables")
        assert run(built["pod-gate"], "/opt/stockade/busybox", "id", "-u") == "65532"
        assert run(built["supervisor"], "stockade", "--version") == site.cli("--version").stdout.strip()
        tags = f"from {own_reference.__module__} import own_reference as tag; print(tag('agent'), tag('pod-gate'))"
        assert run(built["supervisor"], "python3", "-c", tags) == f"{built['agent']} {built['pod-gate']}"
