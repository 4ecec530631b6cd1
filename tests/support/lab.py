"""An address of the host that gates can reach, with a resolver on it. Tests start their origins there."""

import contextlib
import os

from tests.support.needs import need
from tests.support.resolver import RecordingResolver
from tests.support.site import docker, inspect, unique


class Lab:
    def __init__(self, network, address, resolver):
        self.network, self.address, self.resolver = network, address, resolver

    def egress(self, *targets):
        """A spec's `egress` that opens these (name, port) pairs, which resolve to the lab."""
        self.resolver.records |= {name: [self.address] for name, _ in targets}
        private = [{"host": name, "port": port, "cidr": f"{self.address}/32"} for name, port in targets]
        return {"private": private, "resolvers": [self.address]}


@contextlib.contextmanager
def lab():
    """The address is the gateway of a network of its own, so that ports 53 and 443 are free on it."""
    need(os.geteuid() == 0, "root, to listen on ports 53 and 443")
    network = unique("lab")
    docker("network", "create", network)
    try:
        address = inspect(network, "network")["IPAM"]["Config"][0]["Gateway"]
        with RecordingResolver(address=address, port=53) as resolver:
            yield Lab(network, address, resolver)
    finally:
        docker("network", "rm", network)
