"""The supervisor in a pod of its own, from the shipped manifests, with a client that has only a URL and a token."""

import contextlib
import json
import os
import urllib.request
from unittest import mock

import pytest
import yaml

import stockade
from tests.support import cluster
from tests.support.certificates import Authority
from tests.support.pods import ORIGIN_URL, TO_ORIGIN, site_with
from tests.support.site import eventually, unique

pytestmark = pytest.mark.timeout(900)
POD = "stockade-supervisor-0"
ROUTE = {"upstream": "https://api.test", "secret_env": "KEY", "url_env": "URL", "header": "X-Key: {secret}"}


@contextlib.contextmanager
def installed(folder):
    """As the manual says. Yields the namespace's kubectl, and a client's variables."""
    name = unique("ns")

    def kubectl(*args, **options):
        return cluster.kubectl(*args, namespace=name, **options)

    with site_with(folder / "operator", namespace=name) as site:
        (site.home.path / "templates").mkdir()
        template = {"credentials": [ROUTE], "pass_env": ["MODEL"], **TO_ORIGIN}
        (site.home.path / "templates/coder.yaml").write_text(yaml.safe_dump(template))
        site.cli("kubernetes", "push", "--supervisor", check=True, timeout=600)
        manifests = site.cli("kubernetes", "manifests", "--supervisor", check=True).stdout
    kubectl("apply", "--filename=-", stdin=manifests)
    try:
        address = kubectl("get", "service", "stockade", "--output=jsonpath={.spec.clusterIP}")
        (authority := Authority(folder / "authority")).issue(address, cert=folder / "crt", key=folder / "key")
        kubectl(
            "create", "secret", "generic", "stockade-env", "--from-literal=KEY=sk-12345678", "--from-literal=MODEL=m"
        )
        kubectl("create", "secret", "tls", "stockade-tls", f"--cert={folder}/crt", f"--key={folder}/key")
        kubectl("rollout", "status", "statefulset/stockade-supervisor", "--timeout=200s")
        token = kubectl("exec", POD, "--", "stockade", "token", "create", "ci", "--role=agent", "--template=coder")
        reach = {"STOCKADE_URL": f"https://{address}:9478", "STOCKADE_TOKEN": token, "STOCKADE_CA": str(authority.path)}
        with mock.patch.dict(os.environ, reach | {"STOCKADE_HOME": str(folder / "no-home")}):
            eventually(answers, 60)
            yield kubectl, address
    finally:
        kubectl("delete", "--filename=-", "--wait=false", "--ignore-not-found", stdin=manifests)


def answers():
    with contextlib.suppress(stockade.Unavailable):
        return stockade.Sandbox.list() is not None


def test_it_serves_a_remote_client_and_loses_nothing_with_its_pod(tmp_path):
    with installed(tmp_path) as (kubectl, address):

        def events(kind):
            lines = kubectl("exec", POD, "--", "stockade", "events", "--json", f"--type={kind}").splitlines()
            return list(map(json.loads, lines))

        assert stockade.run(["echo", "hello"]).isolation == "kubernetes"
        box, stopped = (stockade.Sandbox.create(template="coder") for _ in range(2))
        box.write_file("note", b"kept")
        stopped.stop()
        ticker = box.spawn(
            ["sh", "-c", f"for n in $(seq 12); do echo $n; curl -so /dev/null {ORIGIN_URL}; sleep 0.5; done"]
        )
        before = box.info(), kubectl("get", "pod", box.info().container, "--output=jsonpath={.metadata.uid}")

        kubectl("delete", "pod", POD)
        eventually(answers, 120)

        assert (box.info(), kubectl("get", "pod", box.info().container, "--output=jsonpath={.metadata.uid}")) == before
        assert (box.read_file("note"), ticker.wait(60).stdout.split()) == (b"kept", [str(n) for n in range(1, 13)])
        eventually(lambda: len(events("egress.allowed")) == 12)
        assert (events("drift.detected"), events("sandbox.set_aside")) == ([], [])
        # A repair needs the key and the variable, which were only in the memory of the two pods.
        kubectl("delete", "pod", box.info().container)
        eventually(lambda: events("drift.repaired"), 60)
        stopped.start()
        assert [each.exec(["printenv", "MODEL"]).stdout for each in (box, stopped)] == ["m\n"] * 2

        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        metrics = opener.open(f"http://{address}:9477/metrics", timeout=30).read().decode()
        assert 'stockade_sandboxes{state="running"} 2' in metrics and 'isolation="kubernetes"' in metrics
        assert "Traceback" not in kubectl("logs", POD)
