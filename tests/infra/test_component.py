"""What the program asks of the Docker plugin on either route, seen through Pulumi's mocks."""

import asyncio
import json
import math
from concurrent.futures import ThreadPoolExecutor

import pulumi
import pytest
from pulumi.runtime import mocks, rpc

from stockade.host.home import Home
from stockade.plan import Image
from stockade.spec.resolve import Resolved
from stockade.spec.sandbox import SandboxSpec
from stockade_infra.program import declare
from stockade_infra.sandbox.preparation import Prepared, Source

KEY = "the-key-that-stays-outside"
SPEC = {
    "limits": {"memory": "512m", "cpus": 0.5},
    "ports": ["15173:5173"],
    "pass_env": ["MODEL"],
    "credentials": [
        {"upstream": "https://api.test", "header": "X-Key: {secret}", "secret_env": "KEY", "url_env": "URL"}
    ],
}


class Recorder(pulumi.runtime.Mocks):
    def new_resource(self, args):
        claim = {"name": args.name, "owner": "o", "home_id": Home().id, "folder": "/f", "quota_device": "/q"}
        claim |= {"secrets_folder": "/s", "inner_subnet": "10.1.0.0/29", "outer_subnet": "10.1.0.8/29"}
        return f"{args.name}-id", args.inputs | {"claim": claim, "notices": [], "admitted_at": math.inf}

    def call(self, args):
        raise AssertionError("the program calls no function of a plugin")


class Monitor(mocks.MockMonitor):
    def __init__(self):
        super().__init__(Recorder())
        self.requests = {}

    def RegisterResource(self, request):
        self.requests[request.type.rpartition(":")[2], request.name] = request
        return super().RegisterResource(request)

    def inputs(self, kind, name):
        return rpc.deserialize_properties(self.requests[kind, name].object)

    def dependencies(self, kind, name):
        return {urn.rpartition(":" * 2)[2] for urn in self.requests[kind, name].dependencies}


def sandbox(name, tmp_path):
    gate, agent = (Source(f"{role}:1", Image(f"sha256:{role}", f"{role}:1")) for role in ("gate", "agent"))
    resolved = Resolved(SandboxSpec.parse(SPEC), {"MODEL": "large"}, {"KEY": KEY}, [])
    return Prepared(name, "o", tmp_path, resolved, "digest", None, gate, agent, held=None)


@pytest.fixture
def monitor(tmp_path, monkeypatch):
    monkeypatch.setenv("STOCKADE_HOME", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/engine.sock")
    monkeypatch.setattr("stockade_infra.component.failure", lambda name: None)
    recorded = Monitor()

    async def program():
        pulumi.runtime.reset_options()
        pulumi.runtime.set_mocks(Recorder(), monitor=recorded)
        declare([sandbox("a", tmp_path), sandbox("b", tmp_path)])
        await pulumi.runtime.stack.wait_for_rpcs()

    # Pulumi keeps its settings in the context, which a thread of its own keeps from other tests.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, program()).result()
    assert not (tmp_path / "supervisor.log").exists(), "a supervisor was started, and would outlive the test"
    return recorded


@pytest.mark.parametrize("name", ["a-gate", "a-agent"])
def test_containers_are_hardened_and_left_for_the_supervisor_to_start(monitor, name):
    expected = {"start": False, "mustRun": False, "restart": "no", "readOnly": True, "ipcMode": "private"}
    expected |= {"capabilities": {"drops": ["ALL"]}, "securityOpts": ["no-new-privileges=true"]}
    inputs = monitor.inputs("Container", name)
    assert inputs.items() >= expected.items()
    assert inputs["memorySwap"] == inputs["memory"]
    assert not inputs["user"].startswith("0")
    assert monitor.requests["Container", name].deleteBeforeReplace


def test_the_agent_has_its_limits_the_gates_pid_namespace_and_only_the_inner_network(monitor):
    agent = monitor.inputs("Container", "a-agent")
    inner = monitor.inputs("Network", "a-inner")
    assert (agent["memory"], agent["cpus"], agent["pidMode"]) == (512, "0.5", "container:a-gate-id")
    assert agent["networksAdvanced"] == [{"name": inner["name"], "ipv4Address": "10.1.0.3"}]
    assert (agent["networkMode"], agent["ports"], inner["internal"]) == (inner["name"], [], True)
    [port] = monitor.inputs("Container", "a-gate")["ports"]
    assert (port["ip"], port["external"]) == ("127.0.0.1", 15173)


def test_the_claim_comes_first_and_the_lease_last(monitor):
    made = [key for key, request in monitor.requests.items() if request.type.startswith("docker:")]
    assert len(made) == 14
    assert all(name[0] in monitor.dependencies(kind, name) for kind, name in made)
    assert monitor.dependencies("Lease", "a") >= {"a-gate", "a-agent"}


def test_data_and_images_outlive_the_stack(monitor):
    assert monitor.requests["Volume", "a-data"].retainOnDelete
    assert all(monitor.inputs("RemoteImage", name)["keepLocally"] for name in ("a-gate", "a-agent"))


def test_all_sandboxes_share_one_provider_for_the_resolved_engine(monitor, tmp_path):
    assert monitor.inputs("docker", "stockade")["host"] == f"unix://{tmp_path}/engine.sock"
    [provider] = {request.provider for request in monitor.requests.values() if request.type[:7] == "docker:"}
    assert "::stockade::" in provider


def test_passed_values_are_secrets_and_keys_are_no_inputs(monitor):
    envs, lease = monitor.inputs("Container", "a-agent")["envs"], monitor.inputs("Lease", "a")
    assert rpc.is_rpc_secret(envs) and "MODEL=large" in envs["value"]
    assert rpc.is_rpc_secret(lease["passed"]) and json.loads(lease["passed"]["value"]) == {"MODEL": "large"}
    assert (lease["secret_names"], lease["secret_digest"]) == (["KEY"], "digest")
    assert KEY not in str(monitor.requests)
