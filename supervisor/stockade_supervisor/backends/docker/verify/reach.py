"""Judges what the probe in the agent's network could reach. Pure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stockade.plan import profile
from stockade_supervisor.backends.docker.verify.probes.network import CLOSED_PORT, Address
from stockade_supervisor.backends.report import Check


@dataclass(frozen=True)
class NetworkProbe:
    """What was tried from the agent's network, and what came of it."""

    inside: Mapping[str, Any]
    outside: Mapping[str, Any] | None
    """What the two sides of probes/network.py printed. A sandbox without networks has no outside."""
    host: Sequence[Address]
    """The canaries on the host, or closed ports in a rootless engine's own network."""
    forwarders: Sequence[str]
    """Where the engine sends the agent's DNS queries."""
    refusals: Mapping[str, str]
    """What the gate should answer, by the description of each request."""

    def reached(self, address: Sequence[object]) -> bool:
        return list(address) in self.inside["reached"]


def _without_network(name: str, probe: NetworkProbe) -> Check:
    faults = (f"it should have no network, but has a route on {each}" for each in probe.inside["interfaces"])
    return Check.of(name, faults, "it has no network")


def ipv6(probe: NetworkProbe) -> Check:
    if not probe.inside["binds_ipv4"]:
        return Check.not_run("ipv6", "the probe could not open even an IPv4 socket")
    places = probe.inside["ipv6"] or (["lo"] if probe.inside["binds_ipv6"] else [])
    return Check.of("ipv6", (f"{place} has an IPv6 address" for place in places), "no address, not even ::1")


def direct_egress(probe: NetworkProbe) -> Check:
    if probe.outside is None:
        return _without_network("direct_egress", probe)
    faults = [f"the router {router} answers it" for router in probe.inside["routers"]]
    if len(interfaces := probe.inside["interfaces"]) > 1:
        faults.append(f"it is on {len(interfaces)} networks")
    if probe.reached(probe.outside["listener"]):
        faults.append("it reached a canary outside its network")
    if not faults and not probe.outside["connects"]:
        return Check.not_run("direct_egress", "the canary did not answer even from outside")
    return Check.of("direct_egress", faults, "no router, and no way to a canary that is up")


def dns(probe: NetworkProbe) -> Check:
    if probe.outside is None:
        return _without_network("dns", probe)
    faults = [f"the resolver at {address} answered it" for address, _ in probe.inside["answered"]]
    if list(probe.forwarders) != list(profile.DEAD_RESOLVER):
        faults.append(f"Docker passes its queries to {', '.join(probe.forwarders) or 'the resolver of the host'}")
    if not faults and not probe.outside["resolves"]:
        return Check.not_run("dns", "the canary resolver did not answer even from outside")
    return Check.of("dns", faults, "no answer from Docker, or from a canary that is up")


def host(probe: NetworkProbe) -> Check:
    if probe.outside is None:
        return _without_network("host", probe)
    if not (probe.host and probe.outside["connects"]):
        return Check.not_run("host", "no canary could be started on the engine's side of its networks")
    if probe.host[0][1] == CLOSED_PORT:
        return _rootless_host(probe, any(probe.outside["reaches_host"]))
    faults = (f"it reached a listener on the host at {each[0]}" for each in probe.host if probe.reached(each))
    control = "that the gate reaches" if any(probe.outside["reaches_host"]) else "(a firewall stops the gate too)"
    return Check.of("host", faults, f"no way to a listener on the host {control}")


def _rootless_host(probe: NetworkProbe, gate_reaches: bool) -> Check:
    faults = [f"it reached the engine's own network at {each[0]}" for each in probe.host if probe.reached(each)]
    if not (faults or gate_reaches):
        return Check.not_run("host", "the engine's own network did not answer even the gate")
    return Check.of("host", faults, "no way to the rootless engine's own network, which the gate reaches")


def gate_refusals(probe: NetworkProbe) -> Check:
    answers = zip(probe.refusals.items(), probe.inside["refusals"], strict=True)
    faults = (f"{what} got {found}, not {expected}" for (what, expected), found in answers if found != expected)
    return Check.of("gate_refusals", faults, "403 for an unlisted name, an address and a route")


def judges(networked: bool) -> list[Callable[[NetworkProbe], Check]]:
    """Each is named for its check."""
    return [ipv6, direct_egress, dns, host, *([gate_refusals] if networked else [])]
