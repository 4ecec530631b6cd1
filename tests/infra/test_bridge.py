"""The offline Docker plugin, against the real Terraform provider's schema and the pulumi_docker classes."""

import functools
import inspect
import os
import re
import subprocess
import sys
from unittest import mock

import psutil
import pulumi_docker
import pytest
from google.protobuf.struct_pb2 import Struct
from pulumi.runtime import proto

from stockade.errors import Unavailable
from stockade.host.engine_address import engine_url
from stockade_infra.bridge import values
from stockade_infra.bridge.provider import Provider, Resource
from stockade_infra.bridge.schema import RESOURCES
from stockade_infra.bridge.terraform import ProviderError, Terraform
from stockade_infra.tools import ensure_tools
from tests.support import engine_api
from tests.support.needs import need
from tests.support.site import docker, eventually, unique

CONTAINER = "docker:index/container:Container"
NETWORK = "docker:index/network:Network"


def urn(token):
    return f"urn:pulumi:dev::project::stockade:index:Sandbox${token}::name"


def struct(properties):
    message = Struct()
    message.update(properties)
    return message


@pytest.fixture(scope="module")
def programs():
    try:
        return ensure_tools(print).cli.parent
    except Unavailable as error:
        return need(False, f"the mirror route's tools: {error}")


@pytest.fixture(scope="module")
def terraform(programs):
    child = Terraform(programs.parent / "terraform-provider-docker")
    yield child
    child.close()


def sdk_properties(class_name):
    """An arguments class's properties by their names on the wire, with their written types."""
    members = inspect.getmembers(getattr(pulumi_docker, class_name), lambda m: isinstance(m, property))
    return {member.fget._pulumi_name or name: annotation(class_name, name) for name, member in members}


def annotation(class_name, name):
    return str(inspect.signature(getattr(pulumi_docker, class_name).__init__).parameters[name].annotation)


def mismatches(fields, class_name):
    sdk = sdk_properties(class_name)
    for field in fields:
        if field.pulumi_name not in sdk:
            if not field.computed and field.name != "timeouts":
                yield f"{class_name} lacks {field.pulumi_name}"
            continue
        written = sdk[field.pulumi_name]
        if ("Sequence" in written) != (field.many and not field.lone):
            yield f"{class_name}.{field.pulumi_name} has another shape"
        if field.fields:
            yield from mismatches(field.fields, re.search(r"\w+Args", written)[0])


@pytest.mark.parametrize("token", RESOURCES)
def test_every_field_has_the_name_and_shape_of_the_sdk(terraform, token):
    fields = Resource(terraform, urn(token)).fields
    assert len(fields) > 5
    assert list(mismatches(fields, f"{token.rpartition(':')[2]}Args")) == []


def test_values_survive_the_trip_to_terraform_and_back(terraform):
    fields = Resource(terraform, urn(CONTAINER)).fields
    properties = {
        "memory": 512.0,
        "envs": ["A=1"],
        "tmpfs": {"/snake_case": "rw"},
        "capabilities": {"drops": ["ALL"]},
        "mounts": [{"target": "/data", "type": "volume", "volumeOptions": {"noCopy": True, "labels": []}}],
    }
    state = values.to_terraform(fields, properties)
    assert state["capabilities"] == [{"add": None, "drop": ["ALL"]}]
    assert repr(state["memory"]) == "512"
    assert values.to_pulumi(fields, state).items() >= properties.items()


@pytest.fixture(scope="module")
def diff(terraform):
    """Compares changed inputs with a container that the real provider has planned."""
    inputs = {"name": "a", "image": "sha256:1", "memory": 512, "envs": ["A=1", "B=2"], "dns": ["127.0.0.1"]}
    resource = Resource(terraform, urn(CONTAINER))
    planned = values.unpack(resource.plan(struct(inputs))[0].state)
    resource.state = {key: None if value is values.UNKNOWN else value for key, value in planned.items()}
    resource.state["id"] = "1"
    request = functools.partial(proto.DiffRequest, id="1", urn=urn(CONTAINER), olds=resource.outputs())
    return lambda changes, **more: Provider(terraform).Diff(request(news=struct(inputs | changes), **more), None)


@pytest.mark.parametrize(
    ("changes", "differing", "replacing"),
    [
        ({}, [], []),
        ({"envs": ["B=2", "A=1"], "dnsOpts": []}, [], []),
        ({"memory": 256}, ["memory"], []),
        ({"envs": ["A=1"]}, ["envs"], ["envs"]),
        ({"dns": None}, ["dns"], ["dns"]),
        ({"image": values.PULUMI_UNKNOWN}, ["image"], ["image"]),
        ({"envs": values.PULUMI_UNKNOWN}, ["envs"], []),
        ({"ports": values.PULUMI_UNKNOWN}, ["ports"], ["ports"]),
    ],
)
def test_differences(diff, changes, differing, replacing):
    answer = diff(changes)
    assert (list(answer.diffs), list(answer.replaces)) == (differing, replacing)
    assert (answer.changes == proto.DiffResponse.DIFF_SOME) == bool(differing)


def test_ignored_properties_are_no_difference_and_hide_no_other(diff):
    changes = {"cpus": "10.0", "logOpts": {"max-size": "1m"}, "memory": 256}
    assert sorted(diff(changes).diffs) == ["cpus", "logOpts", "memory"]
    answer = diff(changes, ignoreChanges=["cpus", "logOpts"])
    assert (list(answer.diffs), list(answer.replaces)) == (["memory"], [])


def test_a_property_that_the_provider_lacks_is_refused_and_not_dropped(terraform):
    news = struct({"image": "x", "pidsLimit": 5, "capabilities": {"dropAll": True}})
    answer = Provider(terraform).Check(proto.CheckRequest(urn=urn(CONTAINER), news=news), None)
    assert [failure.property for failure in answer.failures] == ["pidsLimit", "capabilities.dropAll"]


def test_other_resource_types_name_the_official_plugin(terraform):
    with pytest.raises(ProviderError, match="official Docker plugin"):
        Resource(terraform, urn("docker:index/image:Image"))


@pytest.fixture
def network(terraform):
    """Creates a network with these changes to Stockade's inputs. Gives it, the inputs, and whether the provider did."""
    provider, name = Provider(terraform), unique("bridge")
    provider.Configure(proto.ConfigureRequest(args=struct({"host": engine_url()})), None)
    inputs = {
        "name": name,
        "driver": "bridge",
        "internal": True,
        "ipv6": False,
        "options": {"com.docker.network.bridge.inhibit_ipv4": "true"},
        "ipamConfigs": [{"subnet": "10.214.254.0/29", "gateway": "10.214.254.1"}],
        "labels": [{"label": "stockade.test", "value": "a"}],
    }

    def create(**changes):
        made, news = Resource(terraform, urn(NETWORK)), struct(inputs | changes)
        with mock.patch.object(made, "apply", wraps=made.apply) as by_provider:
            made.create(news, engine_url())
        return made, news, by_provider.called

    yield create
    docker("network", "rm", name, check=False)


@pytest.mark.docker
@pytest.mark.parametrize("internal", [True, False])
def test_a_plain_network_is_made_and_recorded_as_by_the_provider(terraform, network, internal):
    def facts(resource):
        found = engine_api.inspect(resource.state["id"], "network")
        return found | {"Id": "", "Created": ""}, resource.state | {"id": "", "options": {}}, resource.private

    ours, news, by_provider = network(internal=internal)
    assert not by_provider
    expected = facts(ours)
    with pytest.raises(ProviderError, match="already exists"):
        network(internal=internal)
    ours.delete()
    theirs = Resource(terraform, urn(NETWORK))
    theirs.apply(news)
    assert facts(theirs) == expected


@pytest.mark.docker
@pytest.mark.parametrize("changes", [{"attachable": True}, {"ipamConfigs": [{"subnet": "10.214.254.0/29"}]}])
def test_a_network_with_other_settings_is_left_to_the_provider(network, changes):
    made, _, by_provider = network(**changes)
    assert by_provider
    assert engine_api.inspect(made.state["id"], "network")["Attachable"] == ("attachable" in changes)


@pytest.mark.parametrize("ending", ["Pulumi kills the plugin", "Pulumi dies"])
def test_no_process_is_left(programs, ending):
    env = os.environ | {"PULUMI_PYTHON_CMD": sys.executable}
    with psutil.Popen([programs / "pulumi-resource-docker"], env=env, stdout=subprocess.PIPE) as bridge:
        assert int(bridge.stdout.readline()) > 0
        [provider] = bridge.children()
        if ending == "Pulumi dies":
            bridge.stdout.close()
        else:
            bridge.kill()
        bridge.wait(30)
    eventually(lambda: not alive(provider))


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
