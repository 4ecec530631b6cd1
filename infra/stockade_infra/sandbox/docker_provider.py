"""The one Docker provider of a stack. Each further one would be another plugin process."""

from weakref import WeakKeyDictionary

import pulumi
import pulumi_docker as docker

from stockade.host.engine_address import resolve_engine

_BY_STACK: WeakKeyDictionary[pulumi.Resource, docker.Provider] = WeakKeyDictionary()


def docker_provider() -> docker.Provider:
    stack = pulumi.runtime.get_root_resource()
    assert stack, "a Sandbox is declared inside a Pulumi program"
    if stack not in _BY_STACK:
        # Left alone, the provider ignores `docker context use`.
        _BY_STACK[stack] = docker.Provider("stockade", host=f"unix://{resolve_engine()}")
    return _BY_STACK[stack]
